package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheAPIServerKeepsAPoolsListsWithinTheirLimits(t *testing.T) {
	f := newFixture(t)
	for _, list := range []struct {
		field, item string
		limit       int
	}{
		{"rollout.windows", `{start: "22:00", end: "04:00", timeZone: Etc/Zone%d}`, 64},
		{"rollout.freezes", `{from: "2027-12-20T00:00:00Z", until: "2028-01-03T00:00:00Z", reason: r%d}`, 64},
		{"rollout.after", `pool-%d`, 32},
		{"hooks.preDrain", `{namespace: storage, cronJob: hook-%d}`, 16},
		{"hooks.postReboot", `{namespace: storage, cronJob: hook-%d}`, 16},
	} {
		try := func(count int) error {
			items := make([]string, count)
			for i := range items {
				items[i] = fmt.Sprintf(list.item, i)
			}
			parent, child, _ := strings.Cut(list.field, ".")
			_, err := f.tryPool(fmt.Sprintf("nodeSelector: {matchLabels: {role: none}}, %s: {%s: [%s]}", parent, child, strings.Join(items, ", ")))
			return err
		}
		assert.NoError(t, try(list.limit), list.field)
		assert.ErrorContains(t, try(list.limit+1), fmt.Sprintf("spec.%s: Too many: %d: must have at most %d items", list.field, list.limit+1, list.limit))
	}
}
