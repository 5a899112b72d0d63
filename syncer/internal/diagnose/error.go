package diagnose

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"headway/syncer/internal/config/project"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/render"
	"headway/syncer/model"
)

// Error explains a failed call to a repository, a renderer or a cluster, or a project's refusal. It is never nil.
func Error(err error) *model.Cause { return explain(err, err.Error()) }

// Rejection is Error for a cause whose chain names the object, so that its summary need not.
func Rejection(rejection *kube.Rejection) *model.Cause { return explain(rejection, rejection.Message) }

// explain uses summary where it has nothing better to say.
func explain(err error, summary string) *model.Cause {
	if errors.Is(err, model.ErrPanic) {
		return advise(&model.Cause{Code: codePanic, Summary: summary}, "Report it, with the support bundle from the System page.")
	}
	if no, ok := errors.AsType[*project.Refusal](err); ok {
		c := &model.Cause{Code: codeProject, Summary: summary, Blocker: true}
		return advise(c, "Change the app, or have spec.%s of project %s changed.", no.Field, no.Project)
	}
	if _, ok := errors.AsType[*render.Error](err); ok {
		c := &model.Cause{Code: codeRender, Summary: summary, Blocker: true}
		return advise(c, "Fix it in git, or in the app's source. headway render shows the same error on your machine.")
	}
	if fault, ok := errors.AsType[*model.Fault](err); ok {
		return faultCause(fault)
	}
	if c := refusal(err.Error()); c != nil {
		return prove(c, note("Answer of the API server", model.Ref{}, err.Error()))
	}
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return advise(&model.Cause{Code: codeRejected, Summary: summary, Blocker: true}, "Fix the manifest in git.")
	}
	return &model.Cause{Code: codeError, Summary: summary}
}

func faultCause(fault *model.Fault) *model.Cause {
	c := &model.Cause{Code: codeError, Summary: fault.Error(), Shared: fault.Subject}
	if refused := refusal(fault.Err.Error()); refused != nil {
		refused.Shared = cmp.Or(refused.Shared, fault.Subject)
		return prove(refused, note("Answer of the API server", model.Ref{}, fault.Error()))
	}
	switch fault.Kind {
	case model.FaultRepository:
		c.Code = codeRepository
		advise(c, "Check the repository's address, its credentials and its host. Headway keeps trying, and prunes nothing meanwhile.")
		return offer(c, model.RemedyRefresh, model.Ref{}, "Try now")
	case model.FaultCluster:
		c.Code = codeCluster
		advise(c, "Check the cluster's address and credentials in its Secret, and its API server. Headway keeps trying.")
		return offer(c, model.RemedyRefresh, model.Ref{}, "Try now")
	case model.FaultControlCluster:
		c.Code = codeCluster
		return advise(c, "Check the API server of the cluster that Headway runs in, and Headway's credentials for it. Headway keeps trying.")
	case model.FaultAPIService:
		c.Code = codeAPIServiceDown
		return advise(c, "Bring back the server behind that API group's APIService. Headway keeps trying.")
	case model.FaultWatch:
		c.Code = codeCluster
		return advise(c, "See whether kubectl can list that kind: its conversion webhook may be down, or the API server overloaded. Headway keeps trying.")
	case model.FaultSettings:
		c.Code = codeSettings
		return advise(c, "Check argocd-cm, and Headway's permissions in its own namespace. The System page lists each problem.")
	case model.FaultService:
	}
	return c
}

// The API server tells these apart by their words alone, and a controller passes on nothing but the words.
var (
	webhookDown   = regexp.MustCompile(`(?s)failed calling webhook "([^"]+)": (.*)`)
	webhookDenies = regexp.MustCompile(`(?s)admission webhook "([^"]+)" denied the request:? ?(.*)`)
	policyDenies  = regexp.MustCompile(`(?s)ValidatingAdmissionPolicy '([^']+)'(?: with binding '[^']+')? denied request: (.*)`)
	podSecurity   = regexp.MustCompile(`(?s)violates PodSecurity "([^"]+)": (.*)`)
	quotaFull     = regexp.MustCompile(`exceeded quota: ([^,]+), requested: (\S+), used: (\S+), limited: (\S+)`)
	quotaWants    = regexp.MustCompile(`failed quota: ([^:]+): (must specify .*)`)
	noPermission  = regexp.MustCompile(`User "([^"]+)" cannot (\S+) resource "([^"]+)" in API group "([^"]*)"(?: in the namespace "([^"]+)")?`)
	noClass       = regexp.MustCompile(`no (PriorityClass) with name (\S+) was found|(RuntimeClass) "([^"]+)" not found`)
	closing       = regexp.MustCompile(`unable to create new content in namespace (\S+) because it is being terminated`)
)

// refusal reads why the API server refused a write, or returns nil when the words are not known.
func refusal(message string) *model.Cause {
	if c := cmp.Or(admission(message), quota(message)); c != nil {
		return c
	}
	if m := noPermission.FindStringSubmatch(message); m != nil {
		where := "across the cluster"
		if m[5] != "" {
			where = "in namespace " + m[5]
		}
		c := blocker(codeForbidden, "%s may not %s %s %s", m[1], m[2], strings.TrimSuffix(m[3]+"."+m[4], "."), where)
		return advise(c, "Grant that permission with a Role or ClusterRole and its binding.")
	}
	if m := noClass.FindStringSubmatch(message); m != nil {
		return missing(m[1]+m[3], m[2]+m[4])
	}
	if m := closing.FindStringSubmatch(message); m != nil {
		return advise(cause(codeDeleting, "namespace %s is being deleted, and takes no new objects", m[1]), "Wait until it is gone, then sync again.")
	}
	if strings.Contains(message, "error looking up service account") {
		return missingReference(message)
	}
	return nil
}

func admission(message string) *model.Cause {
	const advice = "Change the manifest to satisfy it, or have its owner allow this."
	if m := webhookDown.FindStringSubmatch(message); m != nil {
		c := blocker(codeWebhookDown, "admission webhook %s does not answer: %s", m[1], webhookTrouble(m[2]))
		c.Shared = "admission webhook " + m[1]
		return advise(c, "Bring back the service behind the webhook. If that is gone for good, delete its webhook configuration.")
	}
	if m := webhookDenies.FindStringSubmatch(message); m != nil {
		return advise(blocker(codeDenied, "admission webhook %s denies it: %s", m[1], m[2]), advice)
	}
	if m := policyDenies.FindStringSubmatch(message); m != nil {
		return advise(blocker(codeDenied, "ValidatingAdmissionPolicy %s denies it: %s", m[1], m[2]), advice)
	}
	if m := podSecurity.FindStringSubmatch(message); m != nil {
		return advise(blocker(codeDenied, "the namespace's pod security level %s denies it: %s", m[1], m[2]),
			"Set the pod's securityContext as it says, or relax the namespace's label pod-security.kubernetes.io/enforce.")
	}
	return nil
}

// webhookTrouble drops the request that Go's HTTP client repeats before the reason.
func webhookTrouble(detail string) string {
	if _, reason, ok := strings.Cut(detail, `": `); ok {
		return reason
	}
	return strings.TrimPrefix(detail, "failed to call webhook: ")
}

func quota(message string) *model.Cause {
	if m := quotaFull.FindStringSubmatch(message); m != nil {
		return advise(blocker(codeQuota, "ResourceQuota %s is used up: needs %s, with %s used of %s", m[1], m[2], m[3], m[4]),
			"Raise the quota, free some of it, or ask for less in git.")
	}
	if m := quotaWants.FindStringSubmatch(message); m != nil {
		return advise(blocker(codeQuota, "under ResourceQuota %s it %s", m[1], m[2]), "Set those requests and limits in git, or give the namespace a LimitRange.")
	}
	return nil
}
