package labinit

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"slices"
)

// makeNetwork makes the bridge that joins the nodes. It has no way out.
func makeNetwork(plan Plan) error {
	commands := []string{
		"link set lo up",
		"link add " + Bridge + " address 02:00:00:00:00:00 type bridge",
		"address add " + Gateway + "/24 dev " + Bridge,
		"address add " + APIService + "/32 dev " + Bridge,
		"link set " + Bridge + " up",
	}
	for _, node := range plan.VirtualMachines {
		commands = append(commands, "tuntap add "+node.Tap()+" mode tap", "link set "+node.Tap()+" master "+Bridge+" up")
	}
	for _, node := range slices.Concat(plan.Nodes, plan.VirtualMachines) {
		commands = append(commands, "route add "+node.PodRange()+" via "+node.Address())
	}
	if err := ip(commands...); err != nil {
		return err
	}
	// /proc/sys/net belongs to the network namespace of whoever opens it.
	return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)
}

// plugIn joins the network namespace of a node's new init to the bridge. The
// link's name is new at each boot, since the kernel removes the last one late.
func plugIn(node Node, pid int) error {
	link := fmt.Sprintf("veth%d", pid)
	return ip(
		fmt.Sprintf("link add %s type veth peer eth0 address 02:00:00:00:00:%02x netns %d", link, node.Number, pid),
		"link set "+link+" master "+Bridge+" up",
	)
}

func configureNodeNetwork(node Node) error {
	return ip(
		"link set lo up",
		"address add "+node.Address()+"/24 dev eth0",
		"link set eth0 up",
		"route add default via "+Gateway,
	)
}

// forward leads a listener that was opened outside the lab to an address within it.
func forward(file *os.File, address string) error {
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return err
	}
	go func() {
		for {
			outside, err := listener.Accept()
			if err != nil {
				log.Printf("no longer forwarding to %s: %v", address, err)
				return
			}
			go relay(outside, address)
		}
	}()
	return nil
}

// relay copies both ways until either side hangs up, which is all that the client is told of an error.
func relay(outside net.Conn, address string) {
	defer outside.Close()
	inside, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer inside.Close()
		_, _ = io.Copy(inside, outside)
	}()
	_, _ = io.Copy(outside, inside)
}
