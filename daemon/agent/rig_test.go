package agent_test

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/testr"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/proxy"
	"bootlace/controller/api/pullsecret"
	"bootlace/daemon/agent"
	"bootlace/daemon/host"
	"bootlace/daemon/options"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures/osimage"
)

const password = "correct-horse"

// images is the private registry that all tests share.
var images *httptest.Server

// overloaded has the digests for which that registry answers 503.
var overloaded sync.Map

func TestMain(m *testing.M) {
	quiet := log.New(io.Discard, "", 0)
	repositories := registry.New(registry.Logger(quiet))
	images = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "unauthorized", http.StatusUnauthorized)
			return
		}
		if _, busy := overloaded.Load(path.Base(r.URL.Path)); busy {
			http.Error(w, "busy", http.StatusServiceUnavailable)
			return
		}
		repositories.ServeHTTP(w, r)
	}))
	images.Config.ErrorLog = quiet
	images.StartTLS()
	defer images.Close()
	m.Run()
}

func login(password string) []byte {
	auth := base64.StdEncoding.EncodeToString([]byte("robot:" + password))
	return fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, images.Listener.Addr(), auth)
}

func registryCA() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: images.Certificate().Raw})
}

func pushOptions() []remote.Option {
	return []remote.Option{
		remote.WithTransport(images.Client().Transport), remote.WithAuth(&authn.Basic{Username: "robot", Password: password}),
	}
}

func push(t *testing.T, spec osimage.Spec) osimage.Pushed {
	t.Helper()
	pushed, err := osimage.Push(t.Context(), images.Listener.Addr().String()+"/os:"+spec.Version, spec, pushOptions()...)
	require.NoError(t, err)
	return pushed
}

// rig is one host whose daemon is kept running as a kubelet would. The test acts as
// the controller.
type rig struct {
	t      *testing.T
	host   *fakenode.Host
	config agent.Config
	api    *fakeAPI

	mu sync.Mutex
	// kill ends the running daemon, and stop keeps it from coming back.
	kill, stop func()
	calls      []string
	// crashAfter, if set, says whether the daemon dies after its nth write.
	crashAfter func(n int) bool
}

// settings changes the host, or what the daemon is given, before the first boot.
type settings struct {
	fakenode.Config
	wrap func(host.Host) host.Host
	poll time.Duration
	// kubelet gives the daemon the kubelet's folder.
	kubelet bool
}

func onRelease(release fakebootc.Release) settings {
	return settings{Config: fakenode.Config{Setup: fakebootc.Setup{Release: release}}}
}

func newRig(t *testing.T, s settings) *rig {
	t.Helper()
	r := &rig{t: t, kill: func() {}, stop: func() {}}
	s.Root, s.Puller = t.TempDir(), fakebootc.RegistryPuller{}
	if s.poll == 0 {
		s.poll = time.Hour // So that nothing works only thanks to polling.
	}
	r.config = agent.Config{
		Options: options.Options{NodeName: nodeName, HostRoot: s.Root, BootcPollInterval: s.poll},
		Pod:     host.Dir(t.TempDir()), Log: testr.New(t),
	}
	for _, volume := range []string{pullsecret.MountPath, pullsecret.GlobalMountPath, cabundle.MountPath, proxy.MountPath} {
		require.NoError(t, r.config.Pod.Mkdir(volume, 0o755))
	}
	if s.kubelet {
		r.config.Options.KubeletDir, r.config.Options.KubeletUnit = fakenode.KubeletDir, fakenode.KubeletUnit
	}
	r.api = newFakeAPI(t, func() { r.wrote("API write") })

	installed := make(chan struct{})
	s.OnUp, s.OnDown = func(fakebootc.Boot) { r.startDaemon(installed) }, r.stopDaemon
	var err error
	r.host, err = fakenode.New(s.Config)
	require.NoError(t, err)
	r.host.AfterWrite(r.wrote)
	if r.config.Host = r.host; s.wrap != nil {
		r.config.Host = s.wrap(r.host)
	}
	close(installed)
	t.Cleanup(func() { assert.NoError(t, r.host.Close()) })
	return r
}

func (r *rig) startDaemon(after <-chan struct{}) {
	pod, remove := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if after != nil {
			<-after
		}
		for pod.Err() == nil {
			process, kill := context.WithCancel(pod)
			r.with(func() { r.kill = kill })
			assert.NoError(r.t, agent.Run(process, r.api.config(), r.config))
			kill()
		}
	})
	r.with(func() { r.stop = func() { remove(); running.Wait() } })
}

func (r *rig) stopDaemon() {
	var stop func()
	r.with(func() { stop = r.stop })
	stop()
}

func (r *rig) with(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// wrote is told of each write to the host or the API, before the daemon is.
func (r *rig) wrote(call string) {
	r.with(func() {
		r.calls = append(r.calls, call)
		if r.crashAfter != nil && r.crashAfter(len(r.calls)) {
			r.kill()
		}
	})
}

// count returns how many of the daemon's writes so far contain text.
func (r *rig) count(text string) (n int) {
	r.with(func() {
		for _, call := range r.calls {
			if strings.Contains(call, text) {
				n++
			}
		}
	})
	return n
}
