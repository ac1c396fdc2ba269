package tools

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
)

// Main runs one of hack's commands until it ends or is interrupted. After an error, Main prints it and exits.
func Main(name string, run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// Shell is where a program runs. The zero value is this process's folder and environment.
type Shell struct {
	Dir string
	// Env adds to the environment.
	Env []string
	// Stderr, if set, sees that stream as it comes.
	Stderr io.Writer
}

// Run returns a program's output, trimmed. Its error holds all that the program printed.
func (s Shell) Run(ctx context.Context, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Stderr = s.Dir, &stderr
	if s.Stderr != nil {
		command.Stderr = io.MultiWriter(&stderr, s.Stderr)
	}
	command.Env = append(command.Environ(), s.Env...)
	stdout, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", command, err, stdout, stderr.Bytes())
	}
	return strings.TrimSpace(string(stdout)), nil
}
