package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	requestInterval = 50 * time.Millisecond
	requestTimeout  = 10 * time.Second
)

// client looks the name up and connects anew for each request, so that none gets by on
// what was true before an outage. It does not retry.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: requestTimeout}

// call begins once the URL has answered, and goes on until POST /stop, which waits for
// the requests under way. GET /counts gives the numbers of ended and of failed requests.
func call(url string) http.Handler {
	for err := get(url); err != nil; err = get(url) {
		log.Print("waiting: ", err)
		time.Sleep(time.Second)
	}

	var sent, failed atomic.Int64
	var requests sync.WaitGroup
	sending, stop := context.WithCancel(context.Background())
	requests.Go(func() {
		for ticks := time.Tick(requestInterval); sending.Err() == nil; <-ticks {
			requests.Go(func() {
				if err := get(url); err != nil {
					log.Print(err)
					failed.Add(1)
				}
				sent.Add(1)
			})
		}
	})

	mux := http.NewServeMux()
	mux.HandleFunc("GET /counts", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, sent.Load(), failed.Load()) })
	mux.HandleFunc("POST /stop", func(http.ResponseWriter, *http.Request) {
		stop()
		requests.Wait()
	})
	return mux
}

func get(url string) error {
	resp, err := client.Get(url) //nolint:noctx // The client has a timeout, and nothing else ends a request.
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
