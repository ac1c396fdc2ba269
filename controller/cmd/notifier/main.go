// Command notifier sends one message for the controller. It reads a wire.Request,
// and writes why that was not taken. The proxy comes from its environment.
//
// Mail is sent with Go's default roots, so those are replaced.
//
//go:debug x509usefallbackroots=1
package main

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"os"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"bootlace/controller/internal/notify/deliver"
	"bootlace/controller/internal/notify/wire"
)

func main() {
	var request wire.Request
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		fmt.Fprintln(os.Stderr, "notifier: its input is no request")
		os.Exit(1)
	}
	roots := x509.NewCertPool()
	for root := range bundle.Roots() {
		if certificate, err := x509.ParseCertificate(root.Certificate); err == nil {
			roots.AddCertWithConstraint(certificate, root.Constraint)
		}
	}
	roots.AppendCertsFromPEM(request.CABundle)
	x509.SetFallbackRoots(roots)
	fmt.Print(deliver.Send(context.Background(), request, http.DefaultTransport))
}
