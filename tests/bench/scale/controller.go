package scale

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/client-go/tools/clientcmd"

	"bootlace/hack/chart"
	"bootlace/hack/image"
	"bootlace/hack/tools"
	"bootlace/tests/framework/apiserver"
)

// installController writes the controller's binaries, as its image has them, and its kubeconfig.
func (r *run) installController(ctx context.Context) error {
	source, err := tools.Root()
	if err != nil {
		return err
	}
	for _, name := range []string{"controller", "verifier", "notifier"} {
		binary, err := image.Compile(ctx, source, "./controller/cmd/"+name, image.Native())
		if err := errors.Join(err, os.WriteFile(r.path(name), binary, 0o700)); err != nil {
			return err
		}
	}
	kubeconfig, err := clientcmd.LoadFromFile(r.cluster.Kubeconfig)
	if err != nil {
		return err
	}
	for _, user := range kubeconfig.AuthInfos {
		user.ClientCertificateData, user.ClientKeyData, user.Token = nil, nil, r.account.BearerToken
	}
	return clientcmd.WriteToFile(*kubeconfig, r.path("controller.kubeconfig"))
}

func (r *run) path(name string) string { return filepath.Join(r.dir, name) }

// stage is work that needs a controller, and is given the ID of its process.
type stage func(ctx context.Context, pid int) error

func (r *run) controlled(work stage, args ...string) step {
	return func(ctx context.Context) error { return r.withController(ctx, work, args) }
}

// withController runs the controller, with the chart's arguments and these, for as long as
// the work takes, and records its peak memory. If it exits sooner, the run is aborted.
func (r *run) withController(ctx context.Context, work stage, extra []string) error {
	runtime.LockOSThread() // To the kernel, the parent is the thread that started the child.
	defer runtime.UnlockOSThread()
	log, err := os.Create(r.path("controller.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	args := append(chart.Args(r.manifest.Controller().Spec, map[string]string{"NODE_NAME": "control-plane"}),
		"--kubeconfig="+r.path("controller.kubeconfig"), "--verifier="+r.path("verifier"), "--notifier="+r.path("notifier"),
		"--health-probe-bind-address=127.0.0.1:0")
	args = append(args, extra...)
	if r.Profiles != "" {
		ports, err := apiserver.FreePorts(1)
		if err != nil {
			return err
		}
		args, r.profilerPort = append(args, "--pprof-port="+ports[0]), ports[0]
	}
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	command := exec.CommandContext(ctx, r.path("controller"), args...)
	// With no environment, since a GOGC or a proxy of the caller's would change the figures.
	command.Env, command.Stdout, command.Stderr = []string{}, log, log
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, time.Minute
	command.SysProcAttr = apiserver.DieWithParent()
	if err := command.Start(); err != nil {
		return err
	}
	running.Go(func() {
		if err := command.Wait(); ctx.Err() == nil {
			output, _ := os.ReadFile(log.Name())
			r.abort(errors.Join(fmt.Errorf("the controller exited; its log ends:\n%s", output[max(0, len(output)-2000):]), err))
		}
	})

	process, err := procfs.NewProc(command.Process.Pid)
	if err != nil {
		return err
	}
	err = work(ctx, process.PID)
	status, statusErr := process.NewStatus()
	r.report.PeakMemory = max(r.report.PeakMemory, status.VmHWM)
	return errors.Join(err, statusErr)
}
