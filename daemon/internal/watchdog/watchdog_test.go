package watchdog

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheSectionOfEtcMakesItTransient(t *testing.T) {
	for config, transient := range map[string]bool{
		"[composefs]\nenabled = yes\n[etc]\n# Why\ntransient = true\n": true,
		"[etc]\r\ntransient=1\r\n":                                     true,
		"[etc]\ntransient = false\n[root]\ntransient = true\n":         false,
		"[etc]\n#transient = true\n":                                   false,
		"":                                                             false,
	} {
		assert.Equal(t, transient, transientEtc.MatchString(config), "%q", config)
	}
}
