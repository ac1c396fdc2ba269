//go:build linux

package lab

import (
	"context"
	"fmt"

	"bootlace/tests/framework/lab/labinit"
)

// VirtualMachine is a Machine that a program runs, on its node's Tap.
type VirtualMachine interface {
	Machine
	// Service is that program.
	Service() labinit.Service
	// Address is where the machine takes commands, within the lab. See Loopback.
	Address() string
}

// OnVirtualMachines gives a lab these nodes in place of its containers.
func OnVirtualMachines(count int, create func(context.Context, *Lab, *Node) (VirtualMachine, error)) Option {
	return func(l *Lab) {
		l.addNodes = func(ctx context.Context, plan *labinit.Plan) error {
			for range count {
				node := l.addNode()
				machine, err := create(ctx, l, node)
				if err != nil {
					return fmt.Errorf("preparing %s: %w", node.Name, err)
				}
				node.Machine = machine
				plan.VirtualMachines = append(plan.VirtualMachines, node.Node)
				plan.Services, plan.Forwards = append(plan.Services, machine.Service()), append(plan.Forwards, machine.Address())
			}
			return nil
		}
	}
}
