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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/tests/framework/lab/labinit"
)

// patience bounds each wait for the lab's own parts.
const patience = 5 * time.Minute

// keeperProcess is the running keeper, as seen from outside.
type keeperProcess struct {
	process *os.Process
	// lifeline is its standard input. The kernel closes it if this process is killed.
	lifeline io.Closer
	ended    chan struct{}
	// loopback maps addresses within the lab to those that lead there from outside.
	loopback map[string]string
}

func startKeeper(program string, plan labinit.Plan, lock *os.File) (*keeperProcess, error) {
	if err := plan.Save(); err != nil {
		return nil, err
	}
	k := &keeperProcess{ended: make(chan struct{}), loopback: map[string]string{}}
	var listeners []*os.File
	defer func() { closeAll(listeners) }()
	for _, address := range plan.Forwards {
		listener, loopback, err := listenOnLoopback()
		if err != nil {
			return nil, err
		}
		listeners, k.loopback[address] = append(listeners, listener), loopback
	}
	output, err := os.Create(plan.Dir.Log("keeper"))
	if err != nil {
		return nil, err
	}
	defer output.Close()

	command := labinit.Command(program, plan.Dir, lock, listeners)
	command.Stdout, command.Stderr = output, output
	if k.lifeline, err = command.StdinPipe(); err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("making the lab's namespaces: %w", err)
	}
	k.process = command.Process
	go func() {
		defer close(k.ended)
		_ = command.Wait() // its log says why
	}()
	return k, nil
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

// stop returns when every process in the keeper's PID namespace has ended.
func (k *keeperProcess) stop() {
	k.lifeline.Close()
	_ = k.process.Kill() // fails only if it has ended
	<-k.ended
}

// await retries check until it passes, and otherwise says what it last found.
func (l *Lab) await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-l.keeper.ended:
			output, readErr := os.ReadFile(l.dir.Log("keeper"))
			return errors.Join(fmt.Errorf("the lab has ended:\n%s", output), readErr)
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(pollInterval):
		}
	}
}

// AwaitNodes waits until every Node is Ready in its current boot.
func (l *Lab) AwaitNodes(ctx context.Context) error {
	for _, node := range l.Nodes {
		if err := node.AwaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// AwaitReady waits until the Node is Ready in its current boot.
func (n *Node) AwaitReady(ctx context.Context) error {
	if err := n.lab.await(ctx, n.ready); err != nil {
		return fmt.Errorf("waiting for %s: %w", n.Name, err)
	}
	return nil
}

func (n *Node) ready(ctx context.Context) error {
	object, err := n.lab.client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	boots, err := n.Boots()
	if err != nil {
		return err
	}
	if last := len(boots) - 1; last < 0 || !boots[last].Ended.IsZero() || boots[last].ID != object.Status.NodeInfo.BootID {
		return errors.New("its kubelet has not reported in this boot")
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	return errors.New("it is not Ready")
}
