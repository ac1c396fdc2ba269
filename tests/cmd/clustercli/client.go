package clustercli

import (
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

// tryLock opens the PID file, and locks it unless a server is running.
func (s state) tryLock() (pidFile *os.File, running bool, err error) {
	pidFile, err = os.OpenFile(s.dir+".pid", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, false, err
	}
	err = syscall.Flock(int(pidFile.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err != nil && !errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, false, errors.Join(err, pidFile.Close())
	}
	return pidFile, err != nil, nil
}

func (p Program) up(ctx context.Context, out io.Writer) error {
	state, err := p.state()
	if err != nil {
		return err
	}
	pidFile, running, err := state.tryLock()
	if err != nil {
		return err
	}
	defer pidFile.Close()
	if running {
		fmt.Fprintf(out, "The %s is already up.\n", p.Name)
	} else if err := startServer(ctx, state, pidFile, out); err != nil {
		return err
	}
	var welcome string
	if err := p.call(ctx, "Welcome", true, &welcome); err != nil {
		return fmt.Errorf("it did not start; its log is %s", state.log())
	}
	_, err = fmt.Fprint(out, welcome)
	return err
}

// startServer starts the background process, and shows its progress until it
// listens or has ended. If ctx ends first, the server cleans up and exits.
func startServer(ctx context.Context, state state, pidFile *os.File, out io.Writer) error {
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
	_, err = io.Copy(out, progress)
	return errors.Join(err, ctx.Err())
}

func (p Program) down(_ context.Context, out io.Writer) error {
	state, err := p.state()
	if err != nil {
		return err
	}
	pidFile, running, err := state.tryLock()
	if err != nil {
		return err
	}
	defer pidFile.Close()
	if running {
		if err := stopServer(pidFile); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(state.dir); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "The %s is down.\n", p.Name)
	return err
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

// call runs one method of service in the server.
func (p Program) call(ctx context.Context, method string, request, reply any) error {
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
	select {
	case call := <-client.Go(serviceName+"."+method, request, reply, nil).Done:
		return call.Error
	case <-ctx.Done():
		return ctx.Err()
	}
}
