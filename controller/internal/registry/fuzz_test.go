package registry

import (
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/stretchr/testify/require"
)

func FuzzAReferenceIsReadAsOthersReadIt(f *testing.F) {
	for _, seed := range []string{
		"r.example/os", "R.example:5000/a/b:V1", "localhost/os@" + someDigest, "[::1]:5000/os:v@" + someDigest,
		"index.docker.io/os:v", "registry-1.docker.io/a__b/c--d.e", "os:v", "docker://r.example/os", "[:]/os", "[1:2]:5000/os",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := ParseReference(text)
		if err != nil {
			return
		}
		spelled, identifier := ref.Repository, ref.Tag
		if ref.Tag != "" {
			spelled += ":" + ref.Tag
		}
		if ref.Digest != "" {
			spelled, identifier = spelled+"@"+ref.Digest, ref.Digest
		}
		again, err := ParseReference(spelled)
		require.NoError(t, err)
		require.Equal(t, ref, again)

		host, path, _ := strings.Cut(ref.Repository, "/")
		address, err := url.Parse("https://" + ref.Repository)
		require.NoError(t, err)
		require.Equal(t, url.URL{Scheme: "https", Host: host, Path: "/" + path}, *address)

		theirs, err := name.ParseReference(spelled)
		require.NoError(t, err)
		require.Equal(t, host, canonicalHost(theirs.Context().RegistryStr()))
		require.Equal(t, path, theirs.Context().RepositoryStr())
		require.Equal(t, identifier, theirs.Identifier())
	})
}

func FuzzALoginInAReferenceIsRefusedAndNotQuoted(f *testing.F) {
	f.Add("user:", "", "r.example/os")
	f.Add("https://user:", "/@", "r.example/os@"+someDigest)
	f.Fuzz(func(t *testing.T, before, after, repository string) {
		_, err := ParseReference(before + password + after + "@" + repository + "/os")
		require.Error(t, err)
		require.NotContains(t, err.Error(), password)
	})
}
