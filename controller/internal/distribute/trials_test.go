package distribute

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/registry"
)

// registries answers each trial as it is told to, and counts them.
type registries struct {
	*trials
	t       *testing.T
	finding atomic.Pointer[registry.Finding]
	asked   atomic.Int64
	// published is the last good entry.
	published credentials
}

func withRegistries(t *testing.T, test func(*registries)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &registries{t: t, published: edit("old").entry}
		r.finding.Store(&registry.Finding{})
		r.trials = newTrials(func(context.Context, registry.Change) registry.Finding {
			r.asked.Add(1)
			time.Sleep(100 * time.Millisecond)
			return *r.finding.Load()
		}, true)
		r.answered = func() {}
		go r.run(t.Context())
		test(r)
		time.Sleep(time.Second)
	})
}

func edit(password string) secretSource {
	return readSecret(v1alpha1.SecretReference{Namespace: "n", Name: "s"}, &object{files: files{corev1.DockerConfigJsonKey: []byte(login(password))}}, nil)
}

// offer shows the source before and after a pause, publishes what passes, and returns the password in force.
func (r *registries) offer(s secretSource, pause time.Duration) (screened secretSource, password string) {
	r.published = r.screen(s, r.published).or(r.published)
	time.Sleep(pause)
	screened = r.screen(s, r.published)
	r.published = screened.or(r.published)
	credential, _ := r.published.value.Lookup("r.example/os")
	return screened, credential.Password
}

func TestARefusedLoginIsTriedAgainEverMoreRarely(t *testing.T) {
	withRegistries(t, func(r *registries) {
		r.finding.Store(&registry.Finding{Refused: "its login is refused"})
		screened, password := r.offer(edit("new"), time.Hour)
		assert.Equal(r.t, "old", password)
		assert.Contains(r.t, screened.problem, "Secret n/s is held back: its login is refused. Revoke nothing")
		assert.Zero(r.t, screened.version())
		assert.Less(r.t, r.asked.Load(), int64(20))

		r.finding.Store(&registry.Finding{})
		_, password = r.offer(edit("new"), 6*time.Minute)
		assert.Equal(r.t, "new", password, "the registry has come to take it")
	})
}

func TestOnlyARegistryThatNeverAnswersIsGivenUpOn(t *testing.T) {
	for overloaded, want := range map[bool]string{true: "old", false: "new"} {
		withRegistries(t, func(r *registries) {
			r.finding.Store(&registry.Finding{Unanswered: "no answer", Overloaded: overloaded})
			screened, password := r.offer(edit("new"), 9*time.Minute)
			assert.Equal(r.t, "old", password)
			assert.Contains(r.t, screened.trying, "no answer")
			screened, password = r.offer(edit("new"), time.Hour)
			assert.Equal(r.t, want, password)
			assert.Equal(r.t, !overloaded, slices.Contains(screened.warnings, "no answer"))
		})
	}
}

func TestAnAnnotatedSecretIsNotTried(t *testing.T) {
	withRegistries(t, func(r *registries) {
		r.finding.Store(&registry.Finding{Refused: "no"})
		annotated := edit("new")
		r.offer(annotated, 2*editWindow)
		annotated.skipsCheck = true
		_, password := r.offer(annotated, 2*editWindow)
		assert.Equal(r.t, "new", password)
	})
}

func TestASecretThatIsEditedWithoutPauseIsPublishedAtAPace(t *testing.T) {
	withRegistries(t, func(r *registries) {
		published := map[string]bool{}
		for i := range 1200 {
			_, password := r.offer(edit(strconv.Itoa(i)), 50*time.Millisecond)
			published[password] = true
		}
		assert.Greater(r.t, len(published), int(time.Minute/editPace))
		assert.LessOrEqual(r.t, len(published), 1+editBurst+int(time.Minute/editPace))
		r.offer(edit("last"), editPace)
		_, password := r.offer(edit("last"), 2*editPace)
		assert.Equal(r.t, "last", password)
	})
}

func TestEditsWithinASecondAreTriedOnce(t *testing.T) {
	withRegistries(t, func(r *registries) {
		for i := range 19 {
			r.offer(edit(strconv.Itoa(i)), 50*time.Millisecond)
		}
		_, password := r.offer(edit("last"), time.Minute)
		assert.Equal(r.t, "last", password)
		assert.EqualValues(r.t, 1, r.asked.Load())
	})
}

func TestEditsOfSeveralSourcesWithinASecondAreTriedTogether(t *testing.T) {
	withRegistries(t, func(r *registries) {
		other := edit("new")
		other.ref.Name = "other"
		r.screen(edit("new"), r.published)
		time.Sleep(900 * time.Millisecond)
		r.screen(other, r.published)
		time.Sleep(99 * time.Millisecond)
		assert.Zero(r.t, r.asked.Load())
		time.Sleep(2 * time.Millisecond)
		assert.EqualValues(r.t, 2, r.asked.Load())
		assert.True(r.t, r.underWay())
		time.Sleep(200 * time.Millisecond)
		assert.False(r.t, r.underWay())
	})
}
