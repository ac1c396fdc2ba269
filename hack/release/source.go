package release

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"bootlace/hack/tools"
)

// commitFile holds the commit of the last release.
const commitFile = "hack/released"

var fullCommit = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// releasedSource returns a folder in .cache/ with the tree of the last release.
func releasedSource(ctx context.Context, root string) (string, error) {
	content, err := os.ReadFile(filepath.Join(root, commitFile))
	if err != nil {
		return "", err
	}
	commit := strings.TrimSpace(string(content))
	if !fullCommit.MatchString(commit) {
		return "", fmt.Errorf("%s must hold a commit's full hash, not %q", commitFile, commit)
	}
	checkout := tools.Shell{Dir: root}
	return tools.Cached(filepath.Join("released", commit), func(dir string) error {
		archive := dir + ".tar"
		defer os.Remove(archive)
		if _, err := checkout.Run(ctx, "git", "archive", "--output="+archive, commit); err != nil {
			return fmt.Errorf("this checkout lacks commit %s, which %s names: in a shallow clone run `git fetch --unshallow`, "+
				"or set RELEASED_CHART and RELEASED_VERSION: %w", commit, commitFile, err)
		}
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		_, err := tools.Shell{Dir: dir}.Run(ctx, "tar", "-xf", archive)
		return err
	})
}
