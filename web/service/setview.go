package service

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/model"
)

// withheld stands for a text that may tell of a hidden app. That the set is not done must still show.
const withheld = "The details are not shown, as the ApplicationSet has apps that you may not see."

// set returns as much of a set as the caller may see: nothing of an app that they are denied, and no credentials.
func (v viewer) set(set *model.Set) *model.Set {
	hidden := v.hiddenApps(set)
	seen := *set
	seen.Object, seen.Apps, seen.Waits = redacted(set.Object), nil, nil
	for _, app := range set.Apps {
		if !hidden[app.Name] {
			app.Note, app.Parameters = hidden.censor(app.Note), redactedParameters(app.Parameters)
			seen.Apps = append(seen.Apps, app)
		}
	}
	if len(seen.Held()) != len(set.Held()) {
		seen.HeldDeletion = ""
	}
	var rest *model.Wait
	for _, wait := range set.Waits {
		if len(hidden) == 0 || hidden.spares(wait, seen.HeldDeletion != "") {
			seen.Waits = append(seen.Waits, v.wait(wait))
			continue
		}
		rest = cmp.Or(rest, &model.Wait{Reason: "The ApplicationSet is not up to date", Since: wait.Since, Cause: &model.Cause{Code: "Hidden", Summary: withheld}})
		rest.Stalled = rest.Stalled || wait.Stalled
	}
	if rest != nil {
		seen.Waits = append(seen.Waits, rest)
	}
	if len(hidden) > 0 {
		// What the generators read, count and fail on cannot be told apart by app.
		seen.Object, seen.Generators = hidden.object(seen.Object), nil
	}
	return &seen
}

func redactedParameters(parameters []api.Info) []api.Info {
	clean := parameters
	for i, parameter := range parameters {
		value := api.RedactText(parameter.Value)
		if name := strings.ToLower(parameter.Name); strings.HasSuffix(name, "url") || strings.HasSuffix(name, "repo") {
			value = api.Mask(parameter.Value)
		}
		if value != parameter.Value {
			clean = slices.Clone(clean)
			clean[i].Value = value
		}
	}
	return clean
}

// hiddenNames are those of the apps of one set that a caller may not see.
type hiddenNames map[string]bool

// hiddenApps also goes by the status, which is all that there is until the generators have run.
func (v viewer) hiddenApps(set *model.Set) hiddenNames {
	projects := map[string]string{}
	for _, resource := range set.Object.Status.Resources {
		projects[appID(set, resource.Name)] = ""
	}
	for _, entry := range set.Object.Status.ApplicationStatus {
		projects[appID(set, entry.Application)] = ""
	}
	for _, app := range set.Apps {
		projects[app.Name] = app.Project
	}
	hidden := hiddenNames{}
	for name, project := range projects {
		if project == "" {
			project = set.Project()
			if app, ok := v.engine.App(name); ok {
				project = app.Object.Spec.ProjectName()
			}
		}
		if !v.Sees(project, name) {
			// Texts and the status have it without its namespace.
			hidden[name], hidden[name[strings.IndexByte(name, '_')+1:]] = true, true
		}
	}
	return hidden
}

// appID is the ID of one of a set's apps, which are in the set's namespace.
func appID(set *model.Set, name string) string {
	if namespace, _, elsewhere := strings.Cut(set.ID, "_"); elsewhere && !strings.Contains(name, "_") {
		return namespace + "_" + name
	}
	return name
}

var appName = regexp.MustCompile(`[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?`)

func (h hiddenNames) namedIn(text string) bool {
	return len(h) > 0 && slices.ContainsFunc(appName.FindAllString(text, -1), func(word string) bool { return h[word] })
}

func (h hiddenNames) censor(text string) string {
	if h.namedIn(text) {
		return withheld
	}
	return text
}

// spares reports whether a wait is known to be about apps that the caller may see.
func (h hiddenNames) spares(wait *model.Wait, seesHeld bool) bool {
	cause := wait.Cause
	return cause != nil && (len(cause.Chain) > 0 || cause.Code == "MassDeletion" && seesHeld) && !h.namedIn(wait.String()+" "+wait.Next)
}

// object leaves the generators out of the spec too, as a list's elements are its apps' parameters.
func (h hiddenNames) object(whole *api.ApplicationSet) *api.ApplicationSet {
	set := whole.DeepCopy()
	delete(set.Annotations, "kubectl.kubernetes.io/last-applied-configuration")
	set.Spec.Generators = []api.JSON{}
	set.Spec.IgnoreApplicationDifferences = slices.DeleteFunc(set.Spec.IgnoreApplicationDifferences, func(rule api.IgnoreAppDifference) bool { return h[rule.Name] })

	status := &set.Status
	status.Resources = slices.DeleteFunc(status.Resources, func(r api.ResourceStatus) bool { return h[r.Name] })
	status.ResourcesCount = int64(len(status.Resources))
	status.ApplicationStatus = slices.DeleteFunc(status.ApplicationStatus, func(entry api.RolloutStatus) bool { return h[entry.Application] })
	for i, entry := range status.ApplicationStatus {
		status.ApplicationStatus[i].Message = h.censor(entry.Message)
	}
	for i, condition := range status.Conditions {
		isGoodNews := condition.Type == api.ParametersGenerated || condition.Type == api.ResourcesUpToDate
		if isGoodNews != (condition.Status == metav1.ConditionTrue) {
			status.Conditions[i].Message = withheld
		}
	}
	if status.Health.Message != "" {
		status.Health.Message = withheld
	}
	return set
}
