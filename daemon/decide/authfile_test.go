package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDisown(t *testing.T) {
	const (
		base    = `{"auths":{"own":{"auth":"h"},"both":{"auth":"h"}}}`
		written = `{"auths":{"own":{"auth":"h"},"both":{"auth":"p"},"pool":{"auth":"p"}}}`
	)
	for name, test := range map[string]struct{ changed, want string }{
		"a login is added": {
			`{"auths": {"own": {"auth": "h"}, "both": {"auth": "p"}, "pool": {"auth": "p"}, "new": {"auth": "n"}}, "x": 1}`,
			`{"auths":{"both":{"auth":"h"},"new":{"auth":"n"},"own":{"auth":"h"}},"x":1}`,
		},
		"a login is removed": {`{"auths":{"both":{"auth":"p"},"pool":{"auth":"p"}}}`, `{"auths":{"both":{"auth":"h"}}}`},
		"all is replaced":    {`{"auths": {"pool": {"auth": "n"}}}`, `{"auths": {"pool": {"auth": "n"}}}`},
		"it is no auth file": {`[`, `[`},
	} {
		assert.Equal(t, test.want, string(Disown([]byte(test.changed), []byte(written), []byte(base))), name)
	}
}
