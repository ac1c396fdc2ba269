package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// DescribeImage names an image, with all that is known of its build and its signer.
func DescribeImage(image *v1alpha1.SeenImage) string {
	var facts []string
	if build := image.Build; build != nil {
		if !build.Created.IsZero() {
			facts = append(facts, "built "+build.Created.UTC().Format("2006-01-02 15:04 UTC"))
		}
		if build.Kernel != "" {
			facts = append(facts, "kernel "+build.Kernel)
		}
		facts = append(facts, fmt.Sprintf("%.1f MiB to download", float64(build.DownloadBytes)/(1<<20)))
	}
	if signer := image.Signature.Signer; signer != "" {
		facts = append(facts, "signed by "+signer)
	}
	return clean(strings.Join(slices.Insert(facts, 0, plan.NameImage(image.Digest, image.Version())), ", "))
}

func describeHold(seen *v1alpha1.SeenImages, hold plan.Hold) string {
	return clean(plan.NameImage(hold.Digest, seen.Find(hold.Digest).Version()) + " " + hold.Detail)
}

func approvalAdvice(pool string, image *v1alpha1.SeenImage) string {
	advice := "To roll out " + image.Digest + ", set spec.image.approvedDigest to it, or run: kubectl bootlace approve " + pool
	if image.Build == nil && image.Signature.Signer == "" {
		return advice
	}
	return sentences("New: "+DescribeImage(image), advice)
}

func imageEvents(before, after *v1alpha1.BootcNodePoolStatus) (events []Event) {
	was, now := before.Seen.Newest(), after.Seen.Newest()
	if before.Seen.Ref == after.Seen.Ref && was != nil && now != nil && was.Digest != now.Digest && before.Seen.Find(now.Digest) != nil {
		events = append(events, warning("TagMovedBack", "Resolve", after.Seen.Ref+" has moved from "+plan.Short(was.Digest)+" back to "+plan.Short(now.Digest)))
	}
	if expedite := after.Expedite; expedite.Digest != "" && expedite.String() != before.Expedite.String() {
		events = append(events, warning("Expedited", "RollOut",
			"Windows, freezes and the minimum age do not apply to "+plan.Short(expedite.Digest)+" until "+expedite.Until.UTC().Format(time.RFC3339), expedite.Reason))
	}
	return events
}
