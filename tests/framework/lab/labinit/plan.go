// Package labinit is the lab's first process: PID 1 of new PID, mount and network
// namespaces that hold everything else. When it ends, for whatever reason, the
// kernel ends every process of the lab and drops its mounts and addresses. Only
// cgroups outlive it.
package labinit

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// The lab's network. These addresses exist only in namespaces that the lab init made.
const (
	// Gateway is where nodes find the control plane, the registries and DNS.
	Gateway = "10.77.0.1"
	// Bridge is the interface by which nodes and pods reach Gateway.
	Bridge = "bridge0"
	// ServiceRange is the cluster's range for Services, which nothing routes.
	ServiceRange = "10.96.0.0/24"
	// APIService is the address of the Service "kubernetes". The API server listens on it itself.
	APIService = "10.96.0.1"
	// Domain and all names below it resolve to Gateway.
	Domain = "lab.test"
)

// Plan is all that the lab init runs.
type Plan struct {
	// Dir holds the plan, and the logs that outlive the lab.
	Dir Dir
	// Layers make up each node's root, topmost first, below the node's own.
	Layers   []string
	Services []Service
	Nodes    []Node
	// VirtualMachines are nodes that one of the Services runs. The lab init only makes each its Tap.
	VirtualMachines []Node
	// Forwards are the addresses within the lab to which the listeners that the
	// lab init inherits lead, in order.
	Forwards []string
	// Names resolve to Gateway for the services, which do not use the lab's DNS.
	Names   []string
	Cgroups Cgroups
	// SmallDisks gives each node's KubeletDir and OstreeDir a file system of its own, which is quick to fill.
	SmallDisks bool
}

// The folders of a node that hold credentials.
const (
	KubeletDir = "/var/lib/kubelet"
	OstreeDir  = "/run/ostree"
)

// Service is a program that runs beside the nodes, and is restarted if it ends.
type Service struct {
	Name    string
	Command []string
	// After is a TCP address that must answer before the program starts.
	After string
}

// Node is a machine of the cluster.
type Node struct {
	Name string
	// Number, from 1, decides the node's addresses.
	Number int
}

// Address returns the node's IP address.
func (n Node) Address() string { return fmt.Sprintf("10.77.0.%d", 10+n.Number) }

// PodRange returns the addresses of the node's pods.
func (n Node) PodRange() string { return fmt.Sprintf("10.78.%d.0/24", n.Number) }

// Tap returns the device by which a virtual machine is on the lab's network.
func (n Node) Tap() string { return fmt.Sprintf("tap%d", n.Number) }

// Dir is the lab's state folder.
type Dir string

// Path returns a path within the folder.
func (d Dir) Path(elements ...string) string {
	return filepath.Join(string(d), filepath.Join(elements...))
}

// Layer returns the folder of files that only this node has.
func (d Dir) Layer(node string) string { return d.Path("nodes", node, "layer") }

// VarLog returns the folder that the node sees as /var/log.
func (d Dir) VarLog(node string) string { return d.Path("nodes", node, "log") }

// PodLogs returns the folder with the log of each container that the node ever ran.
func (d Dir) PodLogs(node string) string { return d.Path("nodes", node, "pods") }

// PowerOff returns the file whose presence keeps the node from booting.
func (d Dir) PowerOff(node string) string { return d.Path("nodes", node, "power-off") }

// Stopped returns the file whose presence keeps a service from starting.
func (d Dir) Stopped(service string) string { return d.Path(service + ".stopped") }

// Log returns the file with a service's output, or a node's console.
func (d Dir) Log(name string) string { return d.Path("logs", name+".log") }

// Memory returns a path on a file system in memory, which only the lab init's mount
// namespace has. Disks live there, since syncing a real one makes reboots slow.
func (d Dir) Memory(elements ...string) string { return d.Path("memory", filepath.Join(elements...)) }

// Run returns the folder, in Memory, that the node sees as /run. Beside it is its /var.
func (d Dir) Run(node string) string { return d.Memory(node, "run") }

// Var returns the folder, in Memory, that the node sees as /var.
func (d Dir) Var(node string) string { return d.Memory(node, "var") }

// Save writes the plan to its folder.
func (p Plan) Save() error {
	data, err := json.MarshalIndent(p, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(p.Dir.Path("plan.json"), data, 0o600)
}

// LoadPlan reads the plan that was saved in dir.
func LoadPlan(dir Dir) (Plan, error) {
	var plan Plan
	data, err := os.ReadFile(dir.Path("plan.json"))
	if err != nil {
		return plan, err
	}
	return plan, json.Unmarshal(data, &plan)
}

// Node returns the node with that name.
func (p Plan) Node(name string) (Node, error) {
	for _, node := range p.Nodes {
		if node.Name == name {
			return node, nil
		}
	}
	return Node{}, fmt.Errorf("the lab has no node %q", name)
}
