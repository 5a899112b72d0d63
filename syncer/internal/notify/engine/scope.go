package engine

import (
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	giturls "github.com/chainguard-dev/git-urls"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"headway/syncer/api"
	"headway/syncer/model"
)

// scope is what the triggers and templates of one request can read and call. The names are Argo CD's.
type scope struct {
	settings     *settings
	app, project *unstructured.Unstructured
	facts        map[string]any
	answers      []Answer
	// unanswered is the first question that has no answer. The request is made again with one.
	unanswered *Question
}

func newScope(s *settings, req request) (*scope, error) {
	c := &scope{settings: s, answers: req.Answers, app: &unstructured.Unstructured{}, project: &unstructured.Unstructured{Object: map[string]any{}}}
	facts, err := json.Marshal(req.Subject.Facts)
	err = errors.Join(err, json.Unmarshal(facts, &c.facts), kubejson.Unmarshal(req.Subject.App, &c.app.Object))
	if len(req.Subject.Project) > 0 {
		err = errors.Join(err, kubejson.Unmarshal(req.Subject.Project, &c.project.Object))
	}
	return c, err
}

func (c *scope) variables(to Destination) map[string]any {
	context := map[string]string{"notificationType": to.Service}
	maps.Copy(context, c.settings.context)
	c.facts["quote"] = quoter(c.settings.services[to.Service])
	return map[string]any{
		"app": c.app.Object, "appProject": c.project.Object, "headway": c.facts,
		"context": context, "secrets": c.settings.config.Secret, "serviceType": to.Service, "recipient": to.Recipient,
		"time":    timeFunctions,
		"strings": map[string]any{"ReplaceAll": strings.ReplaceAll, "ToUpper": strings.ToUpper, "ToLower": strings.ToLower},
		"sync":    map[string]any{"GetInfoItem": infoItem},
		"repo": map[string]any{
			"RepoURLToHTTPS": httpsURL, "FullNameByRepoURL": fullName, "QueryEscape": url.QueryEscape,
			"GetCommitMetadata": c.commit, "GetAppDetails": c.details,
		},
	}
}

var timeFunctions = map[string]any{
	"Now": time.Now, "Parse": func(text string) (time.Time, error) { return time.Parse(time.RFC3339, text) },

	"Nanosecond": time.Nanosecond, "Microsecond": time.Microsecond, "Millisecond": time.Millisecond,
	"Second": time.Second, "Minute": time.Minute, "Hour": time.Hour,

	"Layout": time.Layout, "ANSIC": time.ANSIC, "UnixDate": time.UnixDate, "RubyDate": time.RubyDate, "Kitchen": time.Kitchen,
	"RFC822": time.RFC822, "RFC822Z": time.RFC822Z, "RFC850": time.RFC850, "RFC1123": time.RFC1123, "RFC1123Z": time.RFC1123Z,
	"RFC3339": time.RFC3339, "RFC3339Nano": time.RFC3339Nano,
	"Stamp": time.Stamp, "StampMilli": time.StampMilli, "StampMicro": time.StampMicro, "StampNano": time.StampNano,
}

// infoItem looks in the running operation, and then in the last one.
func infoItem(app map[string]any, name string) (string, error) {
	for _, path := range [][]string{{"operation", "info"}, {"status", "operationState", "operation", "info"}} {
		items, _, _ := unstructured.NestedSlice(app, path...)
		for _, item := range items {
			if info, _ := item.(map[string]any); info["name"] == name {
				value, _ := info["value"].(string)
				return value, nil
			}
		}
	}
	return "", errors.New("the operation has no info named " + name)
}

func httpsURL(repository string) (string, error) {
	parsed, err := giturls.Parse(repository)
	if err != nil {
		return "", err
	}
	parsed.Scheme, parsed.User = "https", nil
	return parsed.String(), nil
}

// fullName is "owner/repository".
func fullName(repository string) (string, error) {
	parsed, err := giturls.Parse(repository)
	if err != nil {
		return "", err
	}
	segments := strings.FieldsFunc(strings.TrimSuffix(parsed.Path, ".git"), func(r rune) bool { return r == '/' })
	return strings.Join(segments[:min(len(segments), 2)], "/"), nil
}

var errUnanswered = errors.New("the repository has not been asked yet")

func (c *scope) ask(q Question) (Answer, error) {
	at := slices.IndexFunc(c.answers, func(a Answer) bool { return a.Question == q })
	switch {
	case at < 0 && c.unanswered == nil:
		c.unanswered = &q
		return Answer{}, errUnanswered
	case at < 0:
		return Answer{}, errUnanswered
	case c.answers[at].Err != "":
		return Answer{}, errors.New(c.answers[at].Err)
	}
	return c.answers[at], nil
}

func (c *scope) commit(revision string) (model.CommitDetails, error) {
	if revision == "" {
		return model.CommitDetails{}, errors.New("no commit is named")
	}
	answer, err := c.ask(Question{Commit: revision})
	return answer.Metadata, err
}

type appDetails struct {
	Type      string
	Helm      *helmDetails
	Kustomize *model.KustomizeDetails
	Directory *struct{}
}

// HelmAppSpec is exported so that templates can read its fields with its name before them, and without.
type HelmAppSpec = model.HelmDetails

type helmDetails struct {
	HelmAppSpec
	HelmParameterOverrides []api.HelmParameter
}

// GetParameterValueByName prefers the app's own value to the chart's.
func (h helmDetails) GetParameterValueByName(name string) string {
	for _, parameter := range slices.Concat(h.HelmParameterOverrides, h.Parameters) {
		if parameter.Name == name {
			return parameter.Value
		}
	}
	return ""
}

// GetFileParameterPathByName is empty for a name that the app does not set.
func (h helmDetails) GetFileParameterPathByName(name string) string {
	for _, parameter := range h.FileParameters {
		if parameter.Name == name {
			return parameter.Path
		}
	}
	return ""
}

func (c *scope) details() (appDetails, error) {
	answer, err := c.ask(Question{})
	found := answer.Details
	details := appDetails{Type: string(found.Type), Kustomize: found.Kustomize, Directory: found.Directory}
	if found.Helm != nil {
		details.Helm = &helmDetails{HelmAppSpec: *found.Helm, HelmParameterOverrides: answer.Overrides}
	}
	return details, err
}
