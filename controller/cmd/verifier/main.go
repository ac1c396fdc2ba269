// Command verifier holds an image's signatures to a policy, for the controller. It
// reads a signature.Request, writes a signature.Verdict, and uses no network.
package main

import (
	"encoding/json"
	"fmt"
	"os"

	"bootlace/controller/internal/signature"
	"bootlace/controller/internal/signature/sigstore"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	var request signature.Request
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		return err
	}
	verdict, err := sigstore.Verify(request)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(verdict)
}
