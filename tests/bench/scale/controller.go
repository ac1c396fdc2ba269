package scale

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"bootlace/hack/chart"
	"bootlace/hack/image"
	"bootlace/hack/tools"
	"bootlace/tests/framework/apiserver"
)

// program is the controller as its image has it, with the chart's arguments.
type program struct {
	path, log string
	args      []string
	// profiler is the address of its profiler, if it has one.
	profiler string
}

func (r *run) buildController(ctx context.Context) (*program, error) {
	source, err := tools.Root()
	if err != nil {
		return nil, err
	}
	binary, err := image.Compile(ctx, source, "./controller/cmd/controller", image.Native())
	if err != nil {
		return nil, err
	}
	kubeconfig := filepath.Join(r.dir, "controller.kubeconfig")
	p := &program{
		path: filepath.Join(r.dir, "controller"), log: filepath.Join(r.dir, "controller.log"),
		args: append(chart.Args(r.manifest.Controller().Spec, map[string]string{"NODE_NAME": "control-plane"}),
			"--kubeconfig="+kubeconfig, "--health-probe-bind-address=127.0.0.1:0"),
	}
	if r.Profiles != "" {
		ports, err := apiserver.FreePorts(1)
		if err != nil {
			return nil, err
		}
		p.args, p.profiler = append(p.args, "--pprof-port="+ports[0]), net.JoinHostPort("127.0.0.1", ports[0])
	}
	return p, errors.Join(os.WriteFile(p.path, binary, 0o700), clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"bench": {Server: r.account.Host, CertificateAuthorityData: r.account.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"controller": {Token: r.account.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"bench": {Cluster: "bench", AuthInfo: "controller"}},
		CurrentContext: "bench",
	}, kubeconfig))
}

// instance is one life of the controller.
type instance struct {
	*program
	proc   procfs.Proc
	end    context.CancelFunc
	exited chan struct{}
}

// start calls abort if the process ends before it is stopped.
func (p *program) start(ctx context.Context, abort context.CancelCauseFunc) (*instance, error) {
	log, err := os.Create(p.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	ctx, end := context.WithCancel(ctx)
	command := exec.CommandContext(ctx, p.path, p.args...)
	// With no environment, since a GOGC or a proxy of the caller's would change the figures.
	command.Env, command.Stdout, command.Stderr = []string{}, log, log
	command.SysProcAttr = apiserver.DieWithParent()
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, time.Minute

	running, started := &instance{program: p, end: end, exited: make(chan struct{})}, make(chan error)
	go func() {
		defer close(running.exited)
		runtime.LockOSThread()
		started <- command.Start()
		if err := command.Wait(); ctx.Err() == nil {
			output, _ := os.ReadFile(p.log)
			abort(errors.Join(fmt.Errorf("the controller exited; its log ends:\n%s", output[max(0, len(output)-2000):]), err))
		}
	}()
	if err = <-started; err == nil {
		running.proc, err = procfs.NewProc(command.Process.Pid)
	}
	if err != nil {
		end()
		return nil, err
	}
	return running, nil
}

// stop returns the most memory that the process had resident, in bytes.
func (p *instance) stop() (uint64, error) {
	status, err := p.proc.NewStatus()
	p.end()
	<-p.exited
	return status.VmHWM, err
}
