package sandbox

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
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"bootlace/tests/framework/fixtures/pki"
)

// controlPlane is etcd and kube-apiserver, on loopback. They are started here and
// not by envtest, whose servers outlive a test binary that panics or times out.
type controlPlane struct {
	bin, dir string
	config   *rest.Config
	servers  []*server
}

// Servers has what may differ from the usual control plane.
type Servers struct {
	// Etcd is the path of another etcd.
	Etcd string
	// APIServerFlags are added to the usual ones.
	APIServerFlags []string
}

var errServerExited = errors.New("exited while starting")

func startControlPlane(ctx context.Context, bin, dir string, servers Servers) (*controlPlane, error) {
	// Another process can take a free port before our server binds it.
	const attempts = 3
	for attempt := 1; ; attempt++ {
		plane := &controlPlane{bin: bin, dir: dir}
		err := plane.start(ctx, servers)
		if err == nil {
			return plane, nil
		}
		plane.stop()
		if attempt == attempts || !errors.Is(err, errServerExited) {
			return nil, err
		}
	}
}

func (p *controlPlane) start(ctx context.Context, servers Servers) error {
	ports, err := FreePorts(3)
	if err != nil {
		return err
	}
	etcdURL, peerURL, apiPort := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1], ports[2]
	if err := errors.Join(os.RemoveAll(filepath.Join(p.dir, "etcd")), p.writeCredentials("https://127.0.0.1:"+apiPort)); err != nil {
		return err
	}
	err = p.run(ctx, cmp.Or(servers.Etcd, filepath.Join(p.bin, "etcd")), "--data-dir=etcd", "--unsafe-no-fsync",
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
		"--authorization-mode=RBAC", "--allow-privileged", "--endpoint-reconciler-type=none",
		"--enable-priority-and-fairness=false", "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		// These two rely on a controller-manager.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
	}
	if err := p.run(ctx, filepath.Join(p.bin, "kube-apiserver"), append(flags, servers.APIServerFlags...)...); err != nil {
		return err
	}
	return p.awaitReady(ctx)
}

func (p *controlPlane) kubeconfigPath() string { return filepath.Join(p.dir, "kubeconfig") }

func (p *controlPlane) writeCredentials(url string) error {
	ca, err := pki.NewCA("sandbox")
	if err != nil {
		return err
	}
	serving, err := ca.Server("127.0.0.1")
	if err != nil {
		return err
	}
	admin, err := ca.Client("admin", "system:masters")
	if err != nil {
		return err
	}
	p.config = &rest.Config{
		Host: url, QPS: -1, WarningHandler: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAData: ca.CertPEM, CertData: admin.CertPEM, KeyData: admin.KeyPEM},
	}
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"sandbox": {Server: url, CertificateAuthorityData: ca.CertPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {ClientCertificateData: admin.CertPEM, ClientKeyData: admin.KeyPEM}},
		Contexts:       map[string]*clientcmdapi.Context{"sandbox": {Cluster: "sandbox", AuthInfo: "admin"}},
		CurrentContext: "sandbox",
	}
	return errors.Join(ca.Write(filepath.Join(p.dir, "ca")), serving.Write(filepath.Join(p.dir, "server")),
		clientcmd.WriteToFile(kubeconfig, p.kubeconfigPath()))
}

func (p *controlPlane) awaitReady(ctx context.Context) error {
	client, err := discovery.NewDiscoveryClientForConfig(p.config)
	if err != nil {
		return err
	}
	return await(ctx, "the API server", func(ctx context.Context) (bool, error) {
		for _, server := range p.servers {
			if err := server.failure(); err != nil {
				return false, err
			}
		}
		return client.RESTClient().Get().AbsPath("/readyz").Timeout(10*time.Second).Do(ctx).Error() == nil, nil
	})
}

func (p *controlPlane) stop() {
	for _, server := range p.servers {
		server.kill()
		<-server.exited
	}
}

// server is a child process. Its data is thrown away, so it is simply killed.
type server struct {
	log    string
	pid    int
	kill   context.CancelFunc
	exited chan struct{}
}

func (p *controlPlane) run(ctx context.Context, program string, args ...string) error {
	log, err := os.Create(filepath.Join(p.dir, filepath.Base(program)+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	ctx, kill := context.WithCancel(context.WithoutCancel(ctx))
	s := &server{log: log.Name(), kill: kill, exited: make(chan struct{})}
	p.servers = append(p.servers, s)

	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Stdout, command.Stderr = p.dir, log, log
	// Collecting less often spares the processor, which tests have little of.
	command.Env = append(os.Environ(), "GOGC=300")
	command.SysProcAttr = DieWithParent()
	started := make(chan error)
	go func() {
		defer close(s.exited)
		// To the kernel, the parent is the thread that started the child.
		runtime.LockOSThread()
		err := command.Start()
		if err == nil {
			s.pid = command.Process.Pid
		}
		started <- err
		_ = command.Wait()
	}()
	return <-started
}

// failure returns an error with the end of the server's log if it has exited.
func (s *server) failure() error {
	select {
	case <-s.exited:
		log, _ := os.ReadFile(s.log)
		return fmt.Errorf("a server %w; %s ends:\n%s", errServerExited, filepath.Base(s.log), log[max(0, len(log)-2000):])
	default:
		return nil
	}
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
