package fakebootc

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Skopeo pulls with the real skopeo on PATH, so it suits only a host whose root is "/".
type Skopeo struct{}

// Pull copies the image into a temporary folder, and reads it there.
func (Skopeo) Pull(ctx context.Context, request PullRequest) (Image, error) {
	dir, err := os.MkdirTemp("", "bootc-pull-")
	if err != nil {
		return Image{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	credentials := "--src-no-creds"
	if request.AuthFile != "" {
		credentials = "--src-authfile=" + filepath.Join(request.Root, request.AuthFile)
	}
	var stderr bytes.Buffer
	skopeo := exec.CommandContext(ctx, "skopeo", "--override-os=linux", "--override-arch="+request.Architecture,
		"copy", "--quiet", credentials, "docker://"+request.Reference, "dir:"+dir)
	skopeo.Env, skopeo.Stderr = request.Env, &stderr
	if err := skopeo.Run(); err != nil {
		if stderr.Len() == 0 {
			return Image{}, fmt.Errorf("running skopeo: %w", err)
		}
		return Image{}, skopeoFailure(stderr.String())
	}
	return readCopiedImage(dir)
}

var fatalLine = regexp.MustCompile(`level=fatal msg=(".*")`)

// skopeoFailure strips the log format, which bootc's channel to skopeo does not have.
func skopeoFailure(stderr string) error {
	if match := fatalLine.FindStringSubmatch(stderr); match != nil {
		if message, err := strconv.Unquote(match[1]); err == nil {
			return failure(message)
		}
	}
	return failure(strings.TrimSpace(stderr))
}

func readCopiedImage(dir string) (Image, error) {
	content, err := os.ReadFile(filepath.Join(dir, "manifest.json"))
	if err != nil {
		return Image{}, err
	}
	var manifest v1.Manifest
	if err := json.Unmarshal(content, &manifest); err != nil {
		return Image{}, fmt.Errorf("parsing the manifest: %w", err)
	}
	config, err := readJSON[v1.ConfigFile](Dir(dir), manifest.Config.Digest.Hex)
	if err != nil {
		return Image{}, err
	}
	return imageOf(fmt.Sprintf("sha256:%x", sha256.Sum256(content)), &config), nil
}

func imageOf(digest string, config *v1.ConfigFile) Image {
	return Image{Digest: digest, Architecture: config.Architecture, Created: config.Created.Time, Labels: config.Config.Labels}
}
