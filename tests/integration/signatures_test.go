package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/hack/chart"
	"bootlace/hack/image"
	"bootlace/hack/tools"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/fixtures/signing"
	"bootlace/tests/framework/sandbox"
)

var cosigns = map[string]string{"cosign 2": tools.Cosign2, "cosign 3": tools.Cosign3}

var buildVerifier = buildOnce("verifier")

// buildOnce is for the programs that the controller starts.
func buildOnce(name string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		binary, err := image.Compile(context.Background(), "../..", "./controller/cmd/"+name, image.Native())
		path := filepath.Join(workDir, name)
		return path, errors.Join(err, os.WriteFile(path, binary, 0o700))
	})
}

func (f *fixture) addProgram(build func() (string, error)) {
	f.t.Helper()
	path, err := build()
	require.NoError(f.t, errors.Join(err, f.AddProgram(path)))
}

func (f *fixture) newCosign(release string) *signing.Cosign {
	f.t.Helper()
	f.addProgram(buildVerifier)
	cosign, err := signing.NewCosign(f.ctx, release, f.t.TempDir(), f.secret.Data[corev1.DockerConfigJsonKey], f.Registry.CA.CertPEM)
	require.NoError(f.t, err)
	return cosign
}

func signedBy(keys ...string) setting {
	return func(spec *v1alpha1.BootcNodePoolSpec) { spec.Image.Verify = &v1alpha1.Verify{PublicKeys: keys} }
}

var withoutNodes = selecting(map[string]string{fixtureLabel: "none"})

func (f *fixture) digestOf(pushed osimage.Pushed) name.Digest {
	digest, err := name.NewDigest(pushed.Reference)
	require.NoError(f.t, err)
	return digest
}

// withoutReferrers makes a registry like GHCR.
func withoutReferrers(w http.ResponseWriter, request *http.Request) bool {
	if strings.Contains(request.URL.Path, "/referrers/") {
		http.NotFound(w, request)
		return true
	}
	return false
}

func TestASignedImageRollsOutThoughItsSignatureComesAMinuteLate(t *testing.T) {
	t.Parallel()
	for name, release := range cosigns {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			n, cosign := f.addNode(), f.newCosign(release)
			first := f.pushImage(osimage.Spec{Version: "2.0"}, osimage.Spec{Version: "2.0", Architecture: "s390x"})
			require.NoError(t, cosign.Sign(f.ctx, first.Reference))
			// The second is as a folded scalar in a file from Windows leaves it.
			pool := f.createPool(signedBy(f.newCosign(release).PublicKey, "\uFEFF"+strings.ReplaceAll(cosign.PublicKey, "\n", " \r")))
			pool.awaitDeployed(first)

			f.repository.Intercept(withoutReferrers)
			second, pushed := f.push("3.0"), time.Now()
			pool.refresh()
			pool.awaitState(v1alpha1.ReasonWaitingForSignature, "it has no signature", "it needs a signature by key ")
			for ; time.Since(pushed) < time.Minute; time.Sleep(time.Second) {
				require.False(t, meta.IsStatusConditionTrue(pool.status().Conditions, v1alpha1.ConditionDegraded))
				require.Nil(t, n.staged())
			}
			require.NoError(t, cosign.Sign(f.ctx, second.Reference))
			pool.awaitDeployed(second)
			assert.False(t, slices.ContainsFunc(f.events(), func(event corev1.Event) bool { return event.Type == corev1.EventTypeWarning }))
		})
	}
}

func TestEachWrongSignatureIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	for name, release := range cosigns {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			n, ours, theirs := f.addNode(), f.newCosign(release), f.newCosign(release)
			good := f.push("good")
			require.NoError(t, ours.Sign(f.ctx, good.Reference))
			var pool *pool
			for cause, prepare := range map[string]func(osimage.Pushed) error{
				"it has no signature":                  func(osimage.Pushed) error { return nil },
				"it has a signature by another key":    func(image osimage.Pushed) error { return theirs.Sign(f.ctx, image.Reference) },
				"it has a signature of another digest": func(image osimage.Pushed) error { return f.copySignatures(good, image) },
				"it has an attestation":                func(image osimage.Pushed) error { return ours.Attest(f.ctx, image.Reference) },
			} {
				image := f.push(cause)
				require.NoError(t, prepare(image))
				if pool == nil {
					pool = f.createPool(signedBy(ours.PublicKey))
				}
				pool.refresh()
				pool.awaitState(v1alpha1.ReasonWaitingForSignature, plan.Short(image.Digest), cause)

				t.Log("A pin is no way around it")
				pool.set(imageRef(image.Reference), signedBy(ours.PublicKey))
				pool.awaitStatus("has seen the pin", func(status v1alpha1.BootcNodePoolStatus) bool { return status.Seen.Ref == image.Reference })
				assert.Empty(t, pool.awaitState(v1alpha1.ReasonWaitingForSignature, cause).TargetDigest)
				pool.set(imageRef(f.repository.Name+":stable"), signedBy(ours.PublicKey))
			}
			assert.False(t, n.hasDesiredImage())
		})
	}
}

// copySignatures attaches one image's to another, as someone might who can write to the registry.
func (f *fixture) copySignatures(from, to osimage.Pushed) error {
	via, repository := f.Registry.BackDoor(), f.digestOf(from).Context()
	tagOf := func(image osimage.Pushed) name.Tag {
		return repository.Tag(strings.Replace(image.Digest, ":", "-", 1) + ".sig")
	}
	if signatures, err := remote.Image(tagOf(from), via); err == nil {
		return remote.Write(tagOf(to), signatures, via)
	}
	referrers, err := remote.Referrers(f.digestOf(from), via)
	require.NoError(f.t, err)
	list, err := referrers.IndexManifest()
	require.NoError(f.t, err)
	bundle, err := remote.Image(repository.Digest(list.Manifests[0].Digest.String()), via)
	require.NoError(f.t, err)
	return signing.Attach(f.digestOf(to), bundle, via)
}

func TestKeylessSignaturesAreHeldToTheirIdentityAndTheTrustRoot(t *testing.T) {
	const issuer, subject = "https://issuer.example", "release@acme.example"
	f := newPrivateFixture(t)
	f.addProgram(buildVerifier)
	trusted, err := signing.NewSigstore()
	require.NoError(t, err)
	foreign, err := signing.NewSigstore()
	require.NoError(t, err)
	f.create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: f.name}, Data: map[string]string{"root": string(trusted.TrustedRoot)}})

	type sign func(*signing.Sigstore, name.Digest, string, string, remote.Option) error
	poolFor := func(format sign, by *signing.Sigstore, signedSubject, signedIssuer string, wanted v1alpha1.Identity) *pool {
		image := f.push(fmt.Sprint(len(f.pools)))
		require.NoError(t, format(by, f.digestOf(image), signedSubject, signedIssuer, f.Registry.BackDoor()))
		return f.createPool(withoutNodes, imageRef(image.Reference), func(spec *v1alpha1.BootcNodePoolSpec) {
			spec.Image.Verify = &v1alpha1.Verify{Identities: []v1alpha1.Identity{wanted}}
		})
	}
	exact, pattern := v1alpha1.Identity{Issuer: issuer, Subject: subject}, v1alpha1.Identity{Issuer: issuer, SubjectRegExp: `build|\w+@acme\.example`}
	t.Log("Under the public root")
	poolFor((*signing.Sigstore).SignAsCosign3, trusted, subject, issuer, exact).awaitState(v1alpha1.ReasonWaitingForSignature, "the trust root does not vouch for")

	f.upgrade(func(values *chart.Values) {
		values.Sigstore.TrustedRoot = chart.TrustedCA{ConfigMap: f.name, Key: "root"}
	})
	for _, format := range []sign{(*signing.Sigstore).SignAsCosign2, (*signing.Sigstore).SignAsCosign3} {
		for _, wanted := range []v1alpha1.Identity{exact, pattern} {
			seen := poolFor(format, trusted, subject, issuer, wanted).awaitState(v1alpha1.ReasonNoNodes).Seen
			assert.Equal(t, subject+" at "+issuer, seen.Newest().Signature.Signer)
		}
		for cause, pool := range map[string]*pool{
			"by intern@acme.example at " + issuer + "; it needs a signature by " + subject: poolFor(format, trusted, "intern@acme.example", issuer, exact),
			"by " + subject + " at https://other.example":                                  poolFor(format, trusted, subject, "https://other.example", exact),
			"by " + subject + ".evil.example":                                              poolFor(format, trusted, subject+".evil.example", issuer, pattern),
			"the trust root does not vouch for":                                            poolFor(format, foreign, subject, issuer, exact),
		} {
			pool.awaitState(v1alpha1.ReasonWaitingForSignature, cause)
		}
	}
}

func TestSignaturesComeThroughAMirror(t *testing.T) {
	f := newPrivateFixture(t)
	cosign, image := f.newCosign(tools.Cosign2), f.push("2.0")
	require.NoError(t, cosign.Sign(f.ctx, image.Reference))
	source := f.Registry.Repository(f.name + "/source")
	source.Intercept(sandbox.Refuse(http.StatusBadGateway))
	f.addControllerArgs("--registry-mirror=" + source.Name + "=" + f.repository.Name)
	pool := f.createPool(withoutNodes, imageRef(source.Name+":stable"), signedBy(cosign.PublicKey))
	assert.Equal(t, image.Digest, pool.awaitState(v1alpha1.ReasonNoNodes).TargetDigest)
}
