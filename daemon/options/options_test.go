package options_test

import (
	"encoding/pem"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"bootlace/daemon/options"
)

func TestDefaults(t *testing.T) {
	opts, err := options.Parse([]string{"--node-name=worker-1.example"}, io.Discard)
	require.NoError(t, err)
	assert.Equal(t, options.Options{
		NodeName: "worker-1.example", HostRoot: "/host", KubeletUnit: "kubelet.service", BootcPollInterval: 5 * time.Minute,
	}, opts)
}

func TestRefusals(t *testing.T) {
	for args, want := range map[string]string{
		"":                                       "--node-name is required",
		"--node-name=$(NODE_NAME)":               "is not a Node's name",
		"--node-name=a --host-root=/":            "must not be /",
		"--node-name=a --host-root=/host/..":     "must not be /",
		"--node-name=a --host-root=":             "absolute",
		"--node-name=a --bootc-poll-interval=0s": "at least 1s",
		"--node-name=a stray":                    `unexpected argument "stray"`,
		"--node-name=a --kubelet-dir=kubelet":    "absolute",
		"--node-name=a --kubelet-unit=kubelet":   "full name",
		"--node-name=a --api-server=http://a":    "https://HOST",
		"--node-name=a --api-server=a:6443":      "https://HOST",
		"--node-name=a --api-server=https://:1":  "https://HOST",
		"--node-name=a --api-server=https://a/b": "https://HOST",
		"--node-name=a --api-server=https://u@a": "https://HOST",
		"-h":                                     flag.ErrHelp.Error(),
	} {
		_, err := options.Parse(strings.Fields(args), io.Discard)
		assert.ErrorContains(t, err, want, args)
	}
}

func TestAnotherAPIServerIsVerifiedToo(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	get := func(args ...string) error {
		opts, err := options.Parse(append(args, "--node-name=a", "--api-server="+server.URL), io.Discard)
		require.NoError(t, err)
		api := &rest.Config{Host: "https://service.invalid"}
		api.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		opts.Direct(api)
		require.Equal(t, server.URL, api.Host)
		client, err := rest.HTTPClientFor(api)
		require.NoError(t, err)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, api.Host, nil)
		require.NoError(t, err)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	assert.NoError(t, get())
	assert.NoError(t, get("--api-server-name="+server.Certificate().DNSNames[0]))
	assert.ErrorContains(t, get("--api-server-name=other.invalid"), "x509")
}
