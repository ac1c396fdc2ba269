package process

import (
	"fmt"
	"time"
)

// maxIntervalHours is over ten years, and far from where a time.Duration overflows.
const maxIntervalHours = 100_000

// CheckInterval refuses a flag's duration that is too short to wait for, or too long to add to.
func CheckInterval(flag string, interval time.Duration) error {
	if interval < time.Second || interval > maxIntervalHours*time.Hour {
		return fmt.Errorf("%s is %s, and must be at least 1s and at most %dh, such as 5m", flag, interval, maxIntervalHours)
	}
	return nil
}
