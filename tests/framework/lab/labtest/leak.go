//go:build linux

package labtest

import (
	"context"
	"fmt"
	"strings"

	"bootlace/tests/framework/lab"
)

// NoPasswordLeaked is a final Step. It searches all that the tests left behind.
func NoPasswordLeaked(ctx context.Context, l *lab.Lab) error {
	passwords := l.Passwords()
	places, err := l.Search(ctx, passwords...)
	if err != nil {
		return err
	}
	if len(places) > 0 {
		return fmt.Errorf("FAIL: a password has leaked, into: %s", strings.Join(places, "; "))
	}
	fmt.Printf("No log, journal, event or status has any of the %d passwords\n", len(passwords))
	return nil
}
