// Workload is the one program of the lab's pause, workload and hook images. It
// waits for SIGTERM, and with -listen answers every HTTP request meanwhile. With
// -hook it does what its other flags say, and ends.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	var job hook
	address := flag.String("listen", "", "address to serve HTTP on, such as :8080")
	required := flag.String("require", "", "fail at once unless this file exists")
	isHook := flag.Bool("hook", false, "print the BOOTLACE_ variables, and end")
	flag.StringVar(&job.url, "fetch", "", "as a hook, fail unless this URL answers 200")
	flag.StringVar(&job.failIf, "fail-if", "", "as a hook, fail if the environment has this NAME=VALUE")
	flag.DurationVar(&job.wait, "wait", 0, "as a hook, take this long")
	flag.Parse()
	if _, err := os.Stat(*required); *required != "" && err != nil {
		log.Fatal(err)
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	if *isHook {
		if err := job.run(ctx); err != nil {
			log.Fatal(err)
		}
		return
	}
	defer stop()
	if *address != "" {
		go serve(*address)
	}
	<-ctx.Done()
}

func serve(address string) {
	log.Printf("listening on %s", address)
	log.Fatal(http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "ok")
	})))
}
