//go:build linux

// Lab-init is the lab's first process. The lab builds and starts it.
package main

import (
	"log"
	"os"

	"bootlace/tests/framework/lab/labinit"
)

func main() {
	if err := labinit.Main(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
