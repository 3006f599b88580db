// Command mutex puts the benchmark's load on etcd's concurrency.Mutex.
// ../external.rs describes its input and output.
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

type load struct {
	callers, locks int
	work, length   time.Duration
	members        []string
}

type cycle struct{ asked, granted time.Duration }

func main() {
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		cycles, overlaps := parse(input.Text()).run()
		output := new(strings.Builder)
		for _, cycle := range cycles {
			fmt.Fprintln(output, cycle.asked.Microseconds(), cycle.granted.Microseconds())
		}
		fmt.Printf("%soverlaps %d\n", output, overlaps)
	}
}

func parse(line string) load {
	fields := strings.Fields(line)
	number := func(index int) int { return must(strconv.Atoi(fields[index])) }
	return load{
		callers: number(0),
		locks:   number(1),
		work:    time.Duration(number(2)) * time.Microsecond,
		length:  time.Duration(number(3)) * time.Microsecond,
		members: fields[4:],
	}
}

func (l load) run() (all []cycle, overlaps int64) {
	var clients []*clientv3.Client
	for _, member := range l.members {
		clients = append(clients, connect(member))
	}
	sessions := make([]*concurrency.Session, l.callers)
	l.eachCaller(func(caller int) {
		sessions[caller] = must(concurrency.NewSession(clients[caller%len(clients)]))
	})

	var overlapCount atomic.Int64
	holders, cycles := make([]atomic.Int32, l.locks), make([][]cycle, l.callers)
	start := time.Now()
	l.eachCaller(func(caller int) {
		lock := caller % l.locks
		mutex := concurrency.NewMutex(sessions[caller], fmt.Sprint("sidelock/bench-", lock))
		for asked := time.Since(start); asked < l.length; asked = time.Since(start) {
			check(mutex.Lock(context.Background()))
			granted := time.Since(start)
			if holders[lock].Add(1) > 1 {
				overlapCount.Add(1)
			}
			if l.work > 0 && granted < l.length {
				time.Sleep(l.work)
			} else {
				runtime.Gosched()
			}
			holders[lock].Add(-1)
			check(mutex.Unlock(context.Background()))
			cycles[caller] = append(cycles[caller], cycle{asked, granted})
		}
	})

	l.eachCaller(func(caller int) { check(sessions[caller].Close()) })
	for _, client := range clients {
		_ = client.Close() // Reports the cancellation that it causes.
	}
	for _, own := range cycles {
		all = append(all, own...)
	}
	return all, overlapCount.Load()
}

// connect uses the TLS files of etcdctl's variables, if they are set. The certificate names the user.
func connect(member string) *clientv3.Client {
	config := clientv3.Config{Endpoints: []string{member}}
	if authority := os.Getenv("ETCDCTL_CACERT"); authority != "" {
		identity := must(tls.LoadX509KeyPair(os.Getenv("ETCDCTL_CERT"), os.Getenv("ETCDCTL_KEY")))
		config.TLS = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{identity}}
		config.TLS.RootCAs.AppendCertsFromPEM(must(os.ReadFile(authority)))
	}
	return must(clientv3.New(config))
}

// eachCaller runs the function for all callers at once.
func (l load) eachCaller(function func(caller int)) {
	var group sync.WaitGroup
	for caller := range l.callers {
		group.Go(func() { function(caller) })
	}
	group.Wait()
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
