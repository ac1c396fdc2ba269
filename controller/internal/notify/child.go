package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"bootlace/controller/api/proxy"
	"bootlace/controller/internal/notify/wire"
)

// attemptTimeout ends an attempt at a receiver that hangs.
const attemptTimeout = 15 * time.Second

// Route is the way to the receivers.
type Route struct {
	CABundle []byte
	Proxy    proxy.Settings
}

// Send makes one attempt. Its error quotes no URL.
type Send func(ctx context.Context, request wire.Request, via proxy.Settings) error

// InChild sends by a short-lived process. That costs the controller no memory, and can be stopped whatever a library does.
func InChild(program string) Send {
	return func(ctx context.Context, request wire.Request, via proxy.Settings) error {
		input, err := json.Marshal(request)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		command := exec.CommandContext(ctx, program)
		command.Stdin, command.Env = bytes.NewReader(input), []string{}
		for key, value := range via.Data() {
			command.Env = append(command.Env, key+"="+string(value))
		}
		switch cause, err := command.Output(); {
		case err != nil && ctx.Err() != nil:
			return fmt.Errorf("it did not answer within %s", attemptTimeout)
		case err != nil:
			return fmt.Errorf("the notifier failed: %w", err)
		case len(cause) > 0:
			return errors.New(string(cause))
		default:
			return nil
		}
	}
}
