//go:build linux

package vm

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"regexp"
	"strings"

	"bootlace/hack/lab/keeper"
)

func (m *Machine) consoleLog() string { return keeper.Dir(m.lab.Dir()).Log(m.node.Name + "-console") }

var denial = regexp.MustCompile(`avc: +denied .*`)

// Denials returns all that SELinux has denied, oldest first, also in boots that have ended.
func (m *Machine) Denials() ([]string, error) {
	console, err := os.ReadFile(m.consoleLog())
	return denial.FindAllString(string(console), -1), err
}

// ChooseEarlierEntry sits at the console until GRUB next shows its menu, and then
// boots the second entry. It returns at once; the channel tells how that went.
func (m *Machine) ChooseEarlierEntry(ctx context.Context) <-chan error {
	done := make(chan error, 1)
	console, err := new(net.Dialer).DialContext(ctx, "unix", m.path("console"))
	if err != nil {
		done <- err
		return done
	}
	context.AfterFunc(ctx, func() { console.Close() })
	go func() {
		defer console.Close()
		for screen := bufio.NewReader(console); ; {
			text, err := screen.ReadString('.')
			if strings.Contains(text, "executed automatically") {
				const down, enter = "\x0e", "\r"
				_, err = io.WriteString(console, down+enter)
			} else if err == nil {
				continue
			}
			done <- err
			return
		}
	}()
	return done
}
