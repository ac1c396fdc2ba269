package clustercli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"bootlace/hack/tools"
)

// state is where a cluster keeps its files. Beside that folder are its server's
// log, and a file with the server's PID, which is locked while the server lives.
type state struct{ dir string }

func (p Program) state() (state, error) {
	dir, err := tools.CachePath("clusters", p.Name)
	return state{dir}, err
}

func (s state) log() string        { return s.dir + ".log" }
func (s state) socketLink() string { return filepath.Join(s.dir, "control") }

// locked runs a verb with the PID file, which it locks unless a server is running.
func (p Program) locked(verb func(ctx context.Context, state state, pidFile *os.File, running bool) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		state, err := p.state()
		if err != nil {
			return err
		}
		pidFile, err := os.OpenFile(state.dir+".pid", os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		defer pidFile.Close()
		err = syscall.Flock(int(pidFile.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err != nil && !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		return verb(cmd.Context(), state, pidFile, err != nil)
	}
}

func (p Program) up(ctx context.Context, state state, pidFile *os.File, running bool) error {
	if running {
		fmt.Printf("The %s is already up.\n", p.Name)
	} else if err := startServer(ctx, state, pidFile); err != nil {
		return err
	}
	if err := p.call(ctx, Request{Verb: "up"}); err != nil {
		return fmt.Errorf("it did not start; its log is %s", state.log())
	}
	return nil
}

// startServer starts the background process, and shows its progress until it
// listens or has ended. If ctx ends first, the server cleans up and exits.
func startServer(ctx context.Context, state state, pidFile *os.File) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(state.dir), os.Mkdir(state.dir, 0o755), pidFile.Truncate(0)); err != nil {
		return err
	}
	log, err := os.Create(state.log())
	if err != nil {
		return err
	}
	defer log.Close()
	progress, progressWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer progress.Close()

	server := exec.CommandContext(context.WithoutCancel(ctx), self, serveVerb)
	server.Stdout, server.Stderr = log, log
	server.ExtraFiles = []*os.File{pidFile, progressWriter}
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(server.Start(), progressWriter.Close()); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = server.Process.Signal(syscall.SIGTERM) })()
	if _, err := fmt.Fprint(pidFile, server.Process.Pid); err != nil {
		return errors.Join(err, server.Process.Signal(syscall.SIGTERM))
	}
	_, err = io.Copy(os.Stdout, progress)
	return errors.Join(err, ctx.Err())
}

func (p Program) down(_ context.Context, state state, pidFile *os.File, running bool) error {
	if running {
		if err := stopServer(pidFile); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(state.dir); err != nil {
		return err
	}
	fmt.Printf("The %s is down.\n", p.Name)
	return nil
}

// stopServer signals the server, and waits for the lock that its exit frees.
func stopServer(pidFile *os.File) error {
	text, err := io.ReadAll(pidFile)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(string(text))
	if err != nil || pid <= 1 {
		return fmt.Errorf("%s holds %q, which is no PID: try again", pidFile.Name(), text)
	}
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		return fmt.Errorf("stopping process %d: %w", pid, err)
	}
	return syscall.Flock(int(pidFile.Fd()), syscall.LOCK_EX)
}

// call has the server carry out a verb, and prints its output.
func (p Program) call(ctx context.Context, request Request) error {
	state, err := p.state()
	if err != nil {
		return err
	}
	notUp := fmt.Errorf("it is not up: run `make %s`", p.Name)
	socket, err := os.Readlink(state.socketLink())
	if err != nil {
		return notUp
	}
	client, err := rpc.Dial("unix", socket)
	if err != nil {
		return notUp
	}
	defer client.Close()
	defer context.AfterFunc(ctx, func() { client.Close() })()
	var result Result
	if err := client.Call("Cluster.Do", request, &result); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	fmt.Fprintf(os.Stderr, "%s", result.Stderr)
	if _, err := os.Stdout.Write(result.Stdout); err != nil || result.ExitCode == 0 {
		return err
	}
	return exitError(result.ExitCode)
}
