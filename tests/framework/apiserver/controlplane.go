// Package apiserver runs a real etcd and kube-apiserver, with RBAC on: for the
// sandbox, and for the unit tests of one package.
package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"

	"bootlace/hack/tools"
	"bootlace/tests/framework/fixtures/pki"
)

// ControlPlane is etcd and kube-apiserver, on loopback. They are started here and
// not by envtest, whose servers outlive a test binary that panics or times out.
type ControlPlane struct {
	Admin
	// PIDs are the process IDs of the two.
	PIDs []int

	dir string
	// life ends at Stop, or when a server exits. Their data is thrown away, so they are simply killed.
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
}

// Options has what may differ from the usual control plane.
type Options struct {
	// Etcd is the path of another etcd.
	Etcd string
	// APIServerFlags are added to the usual ones.
	APIServerFlags []string
}

var errExited = errors.New("exited")

// StartControlPlane returns once the API server is ready. Its files and logs go in dir.
func StartControlPlane(ctx context.Context, dir string, options Options) (*ControlPlane, error) {
	bin, err := tools.ControlPlane(ctx)
	if err != nil {
		return nil, err
	}
	// Another process can take a free port before our server binds it.
	const attempts = 3
	for attempt := 1; ; attempt++ {
		p := &ControlPlane{dir: dir}
		p.life, p.end = context.WithCancelCause(context.WithoutCancel(ctx))
		if err = p.start(ctx, bin, options); err == nil {
			return p, nil
		}
		p.Stop()
		if attempt == attempts || !errors.Is(err, errExited) {
			return nil, fmt.Errorf("starting the API server: %w", err)
		}
	}
}

func (p *ControlPlane) start(ctx context.Context, bin string, options Options) error {
	ports, err := FreePorts(3)
	if err != nil {
		return err
	}
	etcdURL, peerURL, apiPort := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1], ports[2]
	if err := errors.Join(os.RemoveAll(filepath.Join(p.dir, "etcd")), p.writeCredentials("127.0.0.1:"+apiPort, bin)); err != nil {
		return err
	}
	err = p.run(cmp.Or(options.Etcd, filepath.Join(bin, "etcd")), "--data-dir=etcd", "--unsafe-no-fsync",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL, "--listen-peer-urls="+peerURL)
	if err != nil {
		return err
	}
	flags := []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + apiPort,
		"--tls-cert-file=server.crt", "--tls-private-key-file=server.key", "--client-ca-file=ca.crt",
		"--service-account-key-file=server.key", "--service-account-signing-key-file=server.key",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range=10.96.0.0/24",
		"--authorization-mode=RBAC", "--allow-privileged", "--endpoint-reconciler-type=none", "--enable-priority-and-fairness=false",
		// These two rely on a controller-manager.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
	}
	if err := p.run(filepath.Join(bin, "kube-apiserver"), append(flags, options.APIServerFlags...)...); err != nil {
		return err
	}
	return p.awaitReady(ctx)
}

func (p *ControlPlane) writeCredentials(address, bin string) error {
	ca, err := pki.NewCA("sandbox")
	if err != nil {
		return err
	}
	serving, err := ca.Server("127.0.0.1")
	if err != nil {
		return err
	}
	p.Admin, err = NewAdmin(filepath.Join(p.dir, "kubeconfig"), address, ca, bin)
	return errors.Join(err, ca.Write(filepath.Join(p.dir, "ca")), serving.Write(filepath.Join(p.dir, "server")))
}

func (p *ControlPlane) awaitReady(ctx context.Context) error {
	api, err := discovery.NewDiscoveryClientForConfig(p.Config)
	if err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		return api.RESTClient().Get().AbsPath("/readyz").Timeout(10*time.Second).Do(ctx).Error() == nil, context.Cause(p.life)
	})
}

// Stop returns when both servers have ended.
func (p *ControlPlane) Stop() {
	p.end(nil)
	p.running.Wait()
}

func (p *ControlPlane) run(program string, args ...string) error {
	output, err := os.Create(filepath.Join(p.dir, filepath.Base(program)+".log"))
	if err != nil {
		return err
	}
	defer output.Close()
	command := exec.CommandContext(p.life, program, args...)
	command.Dir, command.Stdout, command.Stderr = p.dir, output, output
	// Collecting less often spares the processor, which tests have little of.
	command.Env = append(os.Environ(), "GOGC=300")
	command.SysProcAttr = DieWithParent()
	started := make(chan error)
	p.running.Go(func() {
		// To the kernel, the parent is the thread that started the child.
		runtime.LockOSThread()
		started <- command.Start()
		_ = command.Wait()
		text, _ := os.ReadFile(output.Name())
		p.end(fmt.Errorf("%s %w; its log ends:\n%s", filepath.Base(program), errExited, text[max(0, len(text)-2000):]))
	})
	if err := <-started; err != nil {
		return err
	}
	p.PIDs = append(p.PIDs, command.Process.Pid)
	return nil
}

// FreePorts returns loopback ports on which nothing listened a moment ago.
func FreePorts(count int) ([]string, error) {
	var ports []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // Held to the end, so that the ports differ.
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		ports = append(ports, port)
	}
	return ports, nil
}
