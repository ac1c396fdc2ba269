// Package guest is the rig's program inside a virtual machine, and what the two say to each other.
package guest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	// Port is where a guest takes commands: a JSON array in a POST, answered by a Result.
	Port = "7000"
	// VersionFile names the image that a machine has booted, without asking bootc.
	VersionFile = "/usr/share/vm/version"
	// bootLog is a serial port whose output the rig keeps.
	bootLog = "/dev/ttyS1"
)

// Result is the outcome of a command.
type Result struct {
	Stdout, Stderr []byte
	ExitCode       int
}

// Event is a line of the boot log: the start of a boot or, if Ends, of its shutdown.
type Event struct {
	BootID, Version string
	Ends            bool
	At              time.Time
}

// Serve runs the commands of callers who know the token, until ctx ends.
func Serve(ctx context.Context, address, token string) error {
	if address == "" || token == "" {
		return errors.New("this program runs only in one of the rig's machines")
	}
	if err := logEvent(false); err != nil {
		return err
	}
	failed := make(chan error)
	go func() { failed <- http.ListenAndServe(address+":"+Port, commands(token)) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return logEvent(true)
	}
}

func logEvent(ends bool) error {
	id, idErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	version, versionErr := os.ReadFile(VersionFile)
	line, lineErr := json.Marshal(Event{BootID: strings.TrimSpace(string(id)), Version: string(version), Ends: ends, At: time.Now()})
	if err := errors.Join(idErr, versionErr, lineErr); err != nil {
		return err
	}
	return os.WriteFile(bootLog, append(line, '\n'), 0)
}

func commands(token string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var argv []string
		if r.Header.Get("Authorization") != token || json.NewDecoder(r.Body).Decode(&argv) != nil || len(argv) == 0 {
			http.Error(w, "a command needs the token, and a JSON array", http.StatusBadRequest)
			return
		}
		var stdout, stderr bytes.Buffer
		command := exec.CommandContext(r.Context(), argv[0], argv[1:]...)
		command.Stdout, command.Stderr, command.WaitDelay = &stdout, &stderr, time.Second
		if err := command.Run(); command.ProcessState == nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		// A caller who has gone needs no answer.
		_ = json.NewEncoder(w).Encode(Result{stdout.Bytes(), stderr.Bytes(), command.ProcessState.ExitCode()})
	}
}
