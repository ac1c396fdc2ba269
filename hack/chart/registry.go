package chart

import (
	"fmt"
	"strings"

	"helm.sh/helm/v3/pkg/registry"
)

// Registry says how to reach an OCI registry, with the logins of `helm registry login` and `docker login`.
type Registry struct{ PlainHTTP bool }

// Push does what `helm push` does: it stores the chart as under/NAME:VERSION, and
// returns that reference with its digest.
func (r Registry) Push(c *Chart, under string) (string, error) {
	client, err := r.client()
	if err != nil {
		return "", err
	}
	reference := fmt.Sprintf("%s/%s:%s", strings.TrimPrefix(under, "oci://"), c.Name, c.Version)
	pushed, err := client.Push(c.Archive, reference)
	if err != nil {
		return "", fmt.Errorf("pushing chart %s: %w", reference, err)
	}
	return reference + "@" + pushed.Manifest.Digest, nil
}

// Pull does what `helm pull` does, for a reference such as Push returns.
func (r Registry) Pull(reference string) (*Chart, error) {
	client, err := r.client()
	if err != nil {
		return nil, err
	}
	pulled, err := client.Pull(strings.TrimPrefix(reference, "oci://"))
	if err != nil {
		return nil, fmt.Errorf("pulling chart %s: %w", reference, err)
	}
	return &Chart{Name: pulled.Chart.Meta.Name, Version: pulled.Chart.Meta.Version, Archive: pulled.Chart.Data}, nil
}

func (r Registry) client() (*registry.Client, error) {
	if r.PlainHTTP {
		return registry.NewClient(registry.ClientOptPlainHTTP())
	}
	return registry.NewClient()
}
