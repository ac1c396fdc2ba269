package clustercli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"syscall"
)

const (
	serveVerb = "serve"
	// The server inherits two files from `up`, after its standard three.
	lockDescriptor     = 3
	progressDescriptor = 4
)

// serve is the background process. It holds the lock for as long as it lives, and
// closes the progress pipe once it listens or has failed.
func (p Program) serve(ctx context.Context) error {
	// The cluster's own processes must hold neither open.
	syscall.CloseOnExec(lockDescriptor)
	syscall.CloseOnExec(progressDescriptor)
	progress := os.NewFile(progressDescriptor, "progress")
	state, err := p.state()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	cluster, err := p.Start(ctx, state.dir, progress)
	if err != nil {
		fmt.Fprintln(progress, err)
		return err
	}
	stopListening, err := listen(state, &service{Program: p, ctx: ctx, cluster: cluster})
	if err != nil {
		fmt.Fprintln(progress, err)
		stop()
		return errors.Join(err, cluster.Close())
	}
	defer stopListening()
	if err := progress.Close(); err != nil {
		stop()
	}
	<-ctx.Done()
	return cluster.Close()
}

// listen serves the verbs. The socket is in a private temporary folder, because
// the repository's path may be too long for a socket's.
func listen(state state, verbs *service) (stop func(), err error) {
	server := rpc.NewServer()
	if err := server.RegisterName("Cluster", verbs); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "bootlace-")
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(dir, "socket")
	listener, err := new(net.ListenConfig).Listen(verbs.ctx, "unix", socket)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	stop = func() {
		_ = listener.Close()
		_ = os.RemoveAll(dir)
	}
	if err := os.Symlink(socket, state.socketLink()); err != nil {
		stop()
		return nil, err
	}
	go server.Accept(listener)
	return stop, nil
}
