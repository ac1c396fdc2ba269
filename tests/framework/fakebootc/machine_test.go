package fakebootc

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bootlace/tests/framework/fixtures/osimage"
)

const (
	imageV2     = "registry.example/os@sha256:v2"
	imageIndex  = "registry.example/os@sha256:index"
	imageKernel = "registry.example/os@sha256:kernel"
)

// machine is a booted host, whose registry has an image for every digest.
type machine struct {
	Host
	t     *testing.T
	env   Environment
	pulls int
}

func newMachine(t *testing.T, setup Setup) *machine {
	m := &machine{t: t}
	m.Host = Host{Root: t.TempDir(), Puller: PullerFunc(m.serve)}
	require.NoError(t, m.Init(setup))
	m.start(rand.Text())
	return m
}

func (m *machine) serve(_ context.Context, request PullRequest) (Image, error) {
	m.pulls++
	_, version, _ := strings.Cut(request.Reference, "@sha256:")
	labels := map[string]string{osimage.BootableLabel: "true", osimage.VersionLabel: version, osimage.KernelLabel: osimage.DefaultKernel}
	switch version {
	case "index":
		version = "platform"
	case "kernel":
		labels[osimage.KernelLabel] = "7.0"
	}
	if defect, err := osimage.ParseDefect(version); err == nil {
		labels[osimage.DefectLabel] = string(defect)
	}
	return Image{Digest: "sha256:" + version, Architecture: request.Architecture, Labels: labels}, nil
}

type result struct {
	status         int
	stdout, stderr string
}

func (m *machine) try(ctx context.Context, line string) result {
	var stdout, stderr bytes.Buffer
	status := m.Run(ctx, Command{Args: strings.Fields(line), Env: m.env, Stdout: &stdout, Stderr: &stderr})
	return result{status, stdout.String(), stderr.String()}
}

func (m *machine) run(line string) string {
	m.t.Helper()
	r := m.try(m.t.Context(), line)
	require.Zero(m.t, r.status, "%s: %s", line, r.stderr)
	return r.stdout
}

func (m *machine) fail(line string, status int, fragment string) {
	m.t.Helper()
	r := m.try(m.t.Context(), line)
	require.Equal(m.t, status, r.status, "%s: %s", line, r.stderr)
	require.Contains(m.t, r.stderr, fragment)
}

const statusLine = "bootc status --json --format-version 1"

func (m *machine) status() hostStatus {
	var document hostDocument
	require.NoError(m.t, json.Unmarshal([]byte(m.run(statusLine)), &document))
	return document.Status
}

func (m *machine) start(id string) Boot {
	boot, err := m.Boot(m.t.Context(), id)
	require.NoError(m.t, err)
	return boot
}

func (m *machine) reboot() Boot {
	require.NoError(m.t, m.Shutdown(m.t.Context()))
	return m.start(rand.Text())
}

func (m *machine) softReboot() Boot {
	require.NoError(m.t, m.Shutdown(m.t.Context()))
	journal, err := m.Journal()
	require.NoError(m.t, err)
	return m.start(journal[len(journal)-1].ID)
}
