package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"k8s.io/client-go/util/workqueue"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/proxy"
	"bootlace/controller/api/v1alpha1"
)

const (
	loginTimeout     = 10 * time.Second
	concurrentLogins = 8
	// maxLogins is how many of one edit's logins are tried.
	maxLogins = 64
)

// Change is an edit of credentials that hosts have yet to get.
type Change struct {
	Old, New dockerconfig.Config
	// Images are the references that the credentials serve.
	Images []string
	// ForPods means that they serve any image, so that each registry in them is asked too, as it is if Images is empty.
	ForPods  bool
	CABundle []byte
	Proxy    proxy.Settings
}

// Finding is what the registries say to the logins that a Change brings. Its zero value is a yes.
type Finding struct {
	// Refused says which login is refused.
	Refused string
	// Unanswered says which would replace another, and met a fault that may pass.
	Unanswered string
	// Overloaded means that the fault was an answer, so the controller does reach that registry.
	Overloaded bool
	// Untried names the logins that the controller has no way to try.
	Untried []string
}

// trial is one login at one place: an image, or with no tag and no digest a key of the credentials.
type trial struct {
	at  Reference
	err error
	// oldRefused means that the old credentials do no better.
	oldRefused bool
}

// TryLogins signs in with each login that is new or has changed. It downloads nothing.
func (o Options) TryLogins(ctx context.Context, change Change) Finding {
	trials, untried := o.trials(change)
	workqueue.ParallelizeUntil(ctx, concurrentLogins, len(trials), func(i int) {
		t := &trials[i]
		if t.err = o.tryLogin(ctx, change, change.New, t.at); refused(t.err) && !t.at.isKey() && len(trials) > 1 {
			t.oldRefused = refused(o.tryLogin(ctx, change, change.Old, t.at))
		}
	})
	finding := weigh(change, trials)
	finding.Untried = append(finding.Untried, untried...)
	return finding
}

func (r Reference) isKey() bool { return r.Tag == "" && r.Digest == "" }

func (o Options) trials(change Change) (trials []trial, untried []string) {
	add := func(at Reference) {
		login, has := change.New.Lookup(at.Repository)
		if old, _ := change.Old.Lookup(at.Repository); has && login != old && !slices.ContainsFunc(trials, func(t trial) bool { return t.at.Repository == at.Repository }) {
			trials = append(trials, trial{at: at})
		}
	}
	for _, image := range change.Images {
		if ref, err := ParseReference(image); err == nil {
			for _, repository := range o.places(ref) {
				add(Reference{repository, ref.Tag, ref.Digest})
			}
		}
	}
	if change.ForPods || len(change.Images) == 0 {
		for _, key := range change.New.Scopes() {
			if len(trials) <= maxLogins {
				add(Reference{Repository: key})
			}
		}
	}
	if len(trials) > maxLogins {
		return trials[:maxLogins], []string{fmt.Sprintf("only the first %d of its new logins were tried", maxLogins)}
	}
	return trials, nil
}

const errWildcard problemError = "its key has a wildcard"

// tryLogin asks about a manifest or, as docker login does, for the root of the API.
func (o Options) tryLogin(ctx context.Context, change Change, credentials dockerconfig.Config, at Reference) error {
	host := hostOf(at)
	if strings.Contains(host, "*") {
		return errWildcard
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	auth, _ := loginFor(credentials, at.Repository)
	if at.isKey() {
		at.Repository = host
	}
	via := newGuardedTransport(o, Request{CABundle: change.CABundle, Proxy: change.Proxy})
	repo, err := signIn(ctx, via, auth, at.Repository)
	switch {
	case err != nil:
	case at.isKey():
		_, _, err = repo.send(ctx, http.MethodGet, repo.root, http.StatusOK)
	default:
		_, _, err = repo.send(ctx, http.MethodHead, repo.manifest(cmp.Or(at.Digest, at.Tag)), http.StatusOK, http.StatusNotFound, http.StatusMethodNotAllowed)
	}
	if _, cause := via.finish(); err != nil {
		return errors.Join(ctx.Err(), cause, err)
	}
	return nil
}

func refused(err error) bool { return err != nil && classify(err) == v1alpha1.FaultRefused }

// weigh excuses a refusal by a repository that the old login did not open either, if the
// new one works elsewhere: one pool's mistyped image must not hold up another's rotation.
func weigh(change Change, trials []trial) (finding Finding) {
	for _, t := range trials {
		login, _ := change.New.Lookup(t.at.Repository)
		worksElsewhere := slices.ContainsFunc(trials, func(other trial) bool {
			same, _ := change.New.Lookup(other.at.Repository)
			return other.err == nil && same == login && hostOf(other.at) == hostOf(t.at)
		})
		if t.err == nil || t.oldRefused && worksElsewhere {
			continue
		}
		_, replaces := change.Old.Lookup(t.at.Repository)
		subject, cause := "its login for "+t.at.Repository, explain(t.err, Request{}, true)
		switch fault := classify(t.err); {
		case fault == v1alpha1.FaultRefused:
			finding.Refused = cmp.Or(finding.Refused, subject+" is refused, since "+cause)
		case fault == v1alpha1.FaultPassing && replaces:
			finding.Unanswered = cmp.Or(finding.Unanswered, subject+" could not be tried, since "+cause)
			finding.Overloaded = finding.Overloaded || is[*transport.Error](t.err)
		default:
			finding.Untried = append(finding.Untried, subject+" could not be tried, since "+cause)
		}
	}
	return finding
}

func hostOf(ref Reference) string {
	host, _, _ := strings.Cut(ref.Repository, "/")
	return host
}
