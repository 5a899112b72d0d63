package diagnose_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"headway/syncer/internal/diagnose"
	"headway/syncer/model"
)

func TestErrors(t *testing.T) {
	refused := func(message string) error { return fmt.Errorf("ConfigMap shop/a was rejected: %s", message) }
	for _, test := range []struct {
		err    error
		want   expected
		shared string
	}{
		{
			refused(`Internal error occurred: failed calling webhook "check.example.com": failed to call webhook: Post "https://check.shop.svc:443/?timeout=10s": no endpoints available for service "check"`),
			expected{code: "WebhookDown", says: `admission webhook check.example.com does not answer: no endpoints available for service "check"`, blocker: true},
			"admission webhook check.example.com",
		},
		{
			refused("admission webhook \"check.example.com\" denied the request: \n\nan owner label\nis required"),
			expected{code: "Denied", says: "admission webhook check.example.com denies it: an owner label is required", blocker: true}, "",
		},
		{
			refused(`pods "web" is forbidden: violates PodSecurity "restricted:latest": runAsNonRoot != true`),
			expected{code: "Denied", says: "pod security level restricted:latest denies it: runAsNonRoot != true", blocker: true}, "",
		},
		{
			refused(`pods "web" is forbidden: failed quota: compute: must specify limits.cpu for: main`),
			expected{code: "Quota", says: "under ResourceQuota compute it must specify limits.cpu", blocker: true}, "",
		},
		{
			refused(`deployments.apps is forbidden: User "deployer" cannot list resource "deployments" in API group "apps" in the namespace "shop"`),
			expected{code: "Forbidden", says: "deployer may not list deployments.apps in namespace shop", blocker: true}, "",
		},
		{
			fmt.Errorf("source 1: %w", &model.Fault{Kind: model.FaultRepository, Subject: "repository https://git.example/shop", Err: errors.New("no answer")}),
			expected{code: "Repository", says: "repository https://git.example/shop: no answer", action: model.RemedyRefresh}, "repository https://git.example/shop",
		},
		{&model.Fault{Kind: model.FaultCluster, Subject: "cluster edge", Err: errors.New("no answer")}, expected{code: "Cluster", says: "cluster edge: no answer", action: model.RemedyRefresh}, "cluster edge"},
		{
			&model.Fault{Kind: model.FaultWatch, Subject: "Widget objects of cluster edge", Err: errors.New("cannot list them")},
			expected{code: "Cluster", says: "Widget objects of cluster edge: cannot list them"}, "Widget objects of cluster edge",
		},
		{&model.Fault{Kind: model.FaultControlCluster, Subject: "control cluster", Err: errors.New("no answer")}, expected{code: "Cluster", says: "no answer"}, "control cluster"},
		{errors.New("something new"), expected{code: "Error", says: "something new"}, ""},
	} {
		if got := diagnose.Error(test.err); !test.want.fits(got) || got.Shared != test.shared {
			t.Errorf("%v\n got %#v\nwant %+v", test.err, *got, test.want)
		}
	}
}

func FuzzAnAnswerThatIsUnderstoodGivesOneShortLineAndAWayOut(f *testing.F) {
	for _, message := range []string{
		`failed calling webhook "w": failed to call webhook: Post "https://w": EOF`, `admission webhook "w" denied the request: no`,
		`ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no`, `violates PodSecurity "restricted": %s`,
		`exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1`, `failed quota: q: must specify cpu`,
		`User "u" cannot get resource "pods" in API group "" in the namespace "n"`, `no PriorityClass with name p was found`,
		`unable to create new content in namespace n because it is being terminated`, `error looking up service account n/a: serviceaccount "a" not found`,
	} {
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message string) {
		c := diagnose.Error(errors.New(message))
		if c.Code == "Error" {
			if c.Summary != message {
				t.Errorf("what is not understood was changed to %q", c.Summary)
			}
			return
		}
		if c.Summary == "" || utf8.RuneCountInString(c.Summary) > 401 || strings.ContainsAny(c.Summary, "\r\n") || !utf8.ValidString(c.Summary) ||
			strings.Count(c.Summary, "%") > strings.Count(message, "%") || len(c.Remedies) == 0 || len(c.Evidence) == 0 {
			t.Errorf("got %#v", *c)
		}
	})
}
