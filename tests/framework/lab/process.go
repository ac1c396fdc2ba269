//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/lab/labinit"
)

// timeout bounds each wait for the lab's own parts.
const timeout = 5 * time.Minute

// initProcess is the running lab init, as seen from outside.
type initProcess struct {
	process *os.Process
	// lifeline is its standard input. The kernel closes it if this process is killed.
	lifeline io.Closer
	ended    chan struct{}
	// loopback maps addresses within the lab to those that lead there from outside.
	loopback map[string]string
}

func startInit(program string, plan labinit.Plan, lock *os.File) (*initProcess, error) {
	if err := plan.Save(); err != nil {
		return nil, err
	}
	p := &initProcess{ended: make(chan struct{}), loopback: map[string]string{}}
	var listeners []*os.File
	for _, address := range plan.Forwards {
		listener, loopback, err := listenOnLoopback()
		if err != nil {
			return nil, err
		}
		defer listener.Close() // The child has its own copy by then.
		listeners, p.loopback[address] = append(listeners, listener), loopback
	}
	output, err := os.Create(plan.Dir.Log("lab-init"))
	if err != nil {
		return nil, err
	}
	defer output.Close()

	command := labinit.Command(program, plan.Dir, lock, listeners)
	command.Stdout, command.Stderr = output, output
	if p.lifeline, err = command.StdinPipe(); err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("making the lab's namespaces: %w", err)
	}
	p.process = command.Process
	go func() {
		defer close(p.ended)
		_ = command.Wait() // its log says why
	}()
	return p, nil
}

func listenOnLoopback() (*os.File, string, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, "", err
	}
	defer listener.Close()
	file, err := listener.File()
	return file, listener.Addr().String(), err
}

// stop returns when every process in the lab init's PID namespace has ended.
func (p *initProcess) stop() {
	p.lifeline.Close()
	_ = p.process.Kill() // fails only if it has ended
	<-p.ended
}

// Loopback returns the address that leads from outside the lab to one within it.
func (l *Lab) Loopback(address string) string { return l.labInit.loopback[address] }

// await retries check until it passes, and otherwise says what it last found.
func (l *Lab) await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-l.labInit.ended:
			output, readErr := os.ReadFile(l.dir.Log("lab-init"))
			return errors.Join(fmt.Errorf("the lab has ended:\n%s", output), readErr)
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(pollInterval):
		}
	}
}

// AwaitReady waits until the Node is Ready in its current boot.
func (n *Node) AwaitReady(ctx context.Context) error {
	if err := n.lab.await(ctx, n.ready); err != nil {
		return fmt.Errorf("waiting for %s: %w", n.Name, err)
	}
	return nil
}

func (n *Node) ready(ctx context.Context) error {
	var object corev1.Node
	if err := n.lab.Client.Get(ctx, client.ObjectKey{Name: n.Name}, &object); err != nil {
		return err
	}
	boots, err := n.Boots()
	if err != nil {
		return err
	}
	if last := len(boots) - 1; last < 0 || !boots[last].Ended.IsZero() || boots[last].ID != object.Status.NodeInfo.BootID {
		return errors.New("its kubelet has not reported in this boot")
	}
	if !fixtures.IsReady(&object) {
		return errors.New("it is not Ready")
	}
	return nil
}
