// Takes etcd's own concurrency.Mutex, with no sidecar: mutex ENDPOINT NAME.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

func main() {
	client, err := etcd.NewFromURL(os.Args[1])
	check(err)
	session, err := concurrency.NewSession(client)
	check(err)
	mutex := concurrency.NewMutex(session, os.Args[2])
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if words := strings.Fields(lines.Text()); words[1] == "lock" {
			check(mutex.Lock(context.Background()))
			fmt.Println(words[0], "granted")
		} else {
			check(mutex.Unlock(context.Background()))
			fmt.Println(words[0], "ok")
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
