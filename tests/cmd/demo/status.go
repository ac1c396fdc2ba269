package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
)

const statusCommand = "kubectl bootlace status"

// colourCode matches one of the plugin's escape sequences, and captures its number.
var colourCode = regexp.MustCompile("\x1b\\[([0-9]+)m")

// status shows the plugin's view, and returns it in colour.
func (s *story) status(ctx context.Context) (string, error) {
	s.command(statusCommand)
	output, err := exec.CommandContext(ctx, s.plugin, "status", "--color=always", "--kubeconfig", s.cluster.Kubeconfig).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", statusCommand, err, output)
	}
	if s.colour {
		s.say("%s", output)
	} else {
		s.say("%s", colourCode.ReplaceAll(output, nil))
	}
	return string(output), nil
}
