// Transfer makes the transfers on its standard input, one to a line: KEY PAYER PAYEE AMOUNT.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"sidelock.invalid/sidelock"
)

const (
	find   = "SELECT FROM transfers WHERE (key, payer, payee, amount) = ($1, $2, $3, $4)"
	covers = "SELECT FROM accounts WHERE id = $1 AND balance >= $2"
	record = "INSERT INTO transfers VALUES ($1, $2, $3, $4)"
	add    = "UPDATE accounts SET balance = balance + $1 WHERE id = $2"
)

type bank struct {
	locks *sidelock.Client
	db    *pgxpool.Pool
}

// transfer reports whether the payer could pay. After an error, call it again with the same key.
func (b bank) transfer(ctx context.Context, key, payer, payee string, amount int64) (paid bool, err error) {
	first, second := "account/"+payer, "account/"+payee
	err = b.locks.WithLock(ctx, first, func(ctx context.Context, token int64) error {
		return pgx.BeginFunc(ctx, b.db, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, "SELECT fence($1, $2, $3)", token, first, second); err != nil {
				return err
			}
			found, err := tx.Exec(ctx, find, key, payer, payee, amount)
			if paid = found.RowsAffected() > 0; paid || err != nil {
				return err
			}
			covered, err := tx.Exec(ctx, covers, payer, amount)
			if paid = covered.RowsAffected() > 0; !paid || err != nil {
				return err
			}
			var writes pgx.Batch
			writes.Queue(record, key, payer, payee, amount)
			writes.Queue(add, -amount, payer)
			writes.Queue(add, amount, payee)
			return tx.SendBatch(ctx, &writes).Close()
		})
	}, sidelock.ExtraNames(second), sidelock.TTL(2*time.Second), sidelock.Wait(10*time.Second))
	return paid && err == nil, err
}

func main() {
	ctx := context.Background()
	locks, err := sidelock.New("")
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()
	db, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var key, payer, payee string
		var amount int64
		if _, err := fmt.Sscanf(lines.Text(), "%s %s %s %d\n", &key, &payer, &payee, &amount); err != nil {
			log.Fatal("expected KEY PAYER PAYEE AMOUNT: ", err)
		}
		switch paid, err := (bank{locks, db}).transfer(ctx, key, payer, payee, amount); {
		case err != nil:
			log.Print(err)
			fmt.Println("unknown")
		case paid:
			fmt.Println("paid")
		default:
			fmt.Println("declined")
		}
	}
}
