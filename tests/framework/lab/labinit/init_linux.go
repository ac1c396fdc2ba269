package labinit

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const pollInterval = 100 * time.Millisecond

// The descriptors that the lab init inherits.
const (
	lockFD          = 3
	firstListenerFD = 4
)

// Command returns the command that starts program as the lab init of a saved plan.
// The lab init ends when its standard input does, and holds the lock until then.
// The listeners lead to the plan's Forwards.
func Command(program string, dir Dir, lock *os.File, listeners []*os.File) *exec.Cmd {
	command := exec.Command(program, "run", string(dir))
	command.ExtraFiles = append([]*os.File{lock}, listeners...)
	command.Dir = string(dir)
	// No proxy or other setting of the caller's applies within the lab.
	command.Env = []string{"PATH=" + os.Getenv("PATH")}
	command.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET,
	}
	return command
}

// Main runs the lab init's program, whose arguments are: run DIR, boot DIR NODE,
// or journal DIR NODE [ARGUMENT...].
func Main(args []string) error {
	if os.Getpid() != 1 || len(args) < 2 {
		return errors.New("this program is started by the lab, as PID 1 of new namespaces")
	}
	plan, err := LoadPlan(Dir(args[1]))
	if err != nil {
		return err
	}
	// Without this, mounts would spread to the namespace that this one was copied from.
	if err := mountAll(mount{target: "/", flags: unix.MS_REC | unix.MS_PRIVATE}); err != nil {
		return err
	}
	if args[0] == "run" {
		return run(plan)
	}
	if len(args) < 3 {
		return fmt.Errorf("%s needs a node's name", args[0])
	}
	node, err := plan.Node(args[2])
	if err != nil {
		return err
	}
	// Namespaces and capabilities belong to a thread, and pass from it to the program that it executes.
	runtime.LockOSThread()
	switch args[0] {
	case "boot":
		return boot(plan, node)
	case "journal":
		return readJournal(plan, node, args[3:])
	}
	return fmt.Errorf("unknown verb %q", args[0])
}

func run(plan Plan) error {
	syscall.CloseOnExec(lockFD)
	for i, address := range plan.Forwards {
		if err := forward(os.NewFile(uintptr(firstListenerFD+i), address), address); err != nil {
			return err
		}
	}
	err := mountAll(
		mount{kind: "proc", target: "/proc"},
		mount{kind: "tmpfs", target: "/run"}, // hides the machine's D-Bus and systemd
		mount{kind: "tmpfs", target: plan.Dir.Memory()},
	)
	if err != nil {
		return err
	}
	if err := errors.Join(plan.Cgroups.make(""), makeNetwork(plan), serveDNS(), replaceHosts(plan)); err != nil {
		return err
	}

	ended := make(chan error)
	for _, service := range plan.Services {
		go func() { ended <- fmt.Errorf("%s: %w", service.Name, runService(plan.Dir, service)) }()
	}
	for _, node := range plan.Nodes {
		go func() { ended <- fmt.Errorf("%s: %w", node.Name, runNode(plan, node)) }()
		go keepPodLogs(plan.Dir, node.Name)
	}
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	return <-ended
}

// runService returns only if the service cannot be started.
func runService(dir Dir, service Service) error {
	output, err := os.Create(dir.Log(service.Name))
	if err != nil {
		return err
	}
	defer output.Close()
	for {
		awaitListener(service.After)
		awaitRemoval(dir.Stopped(service.Name))
		command := exec.Command(service.Command[0], service.Command[1:]...)
		command.Stdout, command.Stderr = output, output
		// Collecting less often spares the processor, which tests have little of.
		command.Env = append(command.Environ(), "GOGC=300")
		if err := command.Start(); err != nil {
			return err
		}
		log.Printf("%s ended, and will be restarted: %v", service.Name, command.Wait())
		time.Sleep(time.Second)
	}
}

func awaitListener(address string) {
	for address != "" {
		if connection, err := net.Dial("tcp", address); err == nil {
			connection.Close()
			return
		}
		time.Sleep(pollInterval)
	}
}

// runNode boots the node again whenever its init ends, which is what a reboot
// does in a PID namespace. It returns only if the node cannot be booted.
func runNode(plan Plan, node Node) error {
	console, err := os.Create(plan.Dir.Log(node.Name))
	if err != nil {
		return err
	}
	defer console.Close()
	if err := mountKubeletDisk(plan, node); err != nil {
		return err
	}
	for {
		awaitRemoval(plan.Dir.PowerOff(node.Name))
		if err := errors.Join(plan.Cgroups.remove(node.Name), plan.Cgroups.make(node.Name), mountOstreeDisk(plan, node)); err != nil {
			return err
		}
		log.Printf("%s boots", node.Name)
		if err := runOneBoot(plan, node, console); err != nil {
			return err
		}
		if err := emptyRun(plan, node); err != nil {
			return err
		}
	}
}

func runOneBoot(plan Plan, node Node, console *os.File) error {
	command := exec.Command("/proc/self/exe", "boot", string(plan.Dir), node.Name)
	command.Stdout, command.Stderr = console, console
	command.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
	}
	pluggedIn, err := command.StdinPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	if err := plugIn(node, command.Process.Pid); err != nil {
		return err
	}
	pluggedIn.Close()

	// The kernel reports a reboot as SIGHUP, and a power-off as SIGINT.
	err = command.Wait()
	status, _ := command.ProcessState.Sys().(syscall.WaitStatus)
	switch {
	case !status.Signaled():
		return fmt.Errorf("its init ended (%s): see %s", command.ProcessState, console.Name())
	case status.Signal() == syscall.SIGINT:
		return os.WriteFile(plan.Dir.PowerOff(node.Name), nil, 0o600)
	}
	log.Printf("%s is down: %v", node.Name, err)
	return nil
}

func awaitRemoval(path string) {
	for exists(path) {
		time.Sleep(pollInterval)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// ip runs commands of iproute2 in the caller's network namespace.
func ip(commands ...string) error {
	command := exec.Command("ip", "-batch", "-")
	command.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, output)
	}
	return nil
}
