//go:build linux

package vm

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"regexp"
	"strings"

	"bootlace/tests/framework/lab/labinit"
)

func (m *Machine) consoleLog() string { return labinit.Dir(m.lab.Dir()).Log(m.node.Name + "-console") }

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
		const down, enter = "\x0e", "\r"
		screen := bufio.NewReader(console)
		err := readUntil(screen, "executed automatically")
		if err == nil {
			_, err = io.WriteString(console, down+enter)
		}
		// qemu drops the keys that GRUB has not read when the connection ends.
		done <- errors.Join(err, readUntil(screen, "Linux version"))
	}()
	return done
}

func readUntil(screen *bufio.Reader, text string) error {
	for {
		if sentence, err := screen.ReadString('.'); err != nil || strings.Contains(sentence, text) {
			return err
		}
	}
}
