package v1alpha1

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUnpinCommand(t *testing.T) {
	const pinned = "registry.example:5000/os@sha256:new"
	for name, test := range map[string]struct {
		booted, replacedBy string
		followed           FollowedTag
		want               string
	}{
		"its tag":            {pinned, "sha256:new", FollowedTag{Image: "other.example/os:9"}, "bootc switch other.example/os:9"},
		"with its policy":    {pinned, "sha256:new", FollowedTag{"a.example/os:9", true}, "bootc switch --enforce-container-sigpolicy a.example/os:9"},
		"no tag is known":    {pinned, "sha256:new", FollowedTag{}, "bootc switch registry.example:5000/os:TAG"},
		"a host's own words": {"$(id)@sha256:new", "sha256:new", FollowedTag{Image: "os:9; rm -rf /"}, "bootc switch IMAGE:TAG"},
		"a flag":             {pinned, "sha256:new", FollowedTag{Image: "--apply"}, "bootc switch registry.example:5000/os:TAG"},
		"still on its tag":   {"a.example/os:9", "sha256:new", FollowedTag{Image: "a.example/os:9"}, ""},
		"pinned by others":   {pinned, "", FollowedTag{}, ""},
	} {
		node := BootcNode{
			Spec:   BootcNodeSpec{Previous: PreviousImage{ReplacedBy: test.replacedBy}},
			Status: BootcNodeStatus{Booted: &Deployment{Image: test.booted}, Followed: test.followed},
		}
		assert.Equal(t, test.want, node.UnpinCommand(), name)
	}
}
