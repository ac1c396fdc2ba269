// Command vm-guest runs inside each virtual machine of the tests, and takes their commands.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"bootlace/tests/framework/vm/guest"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := guest.Serve(ctx, os.Getenv("ADDRESS"), os.Getenv("TOKEN"))
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
