package engine

import (
	"html"
	"strings"

	"github.com/argoproj/notifications-engine/pkg/services"
	"github.com/argoproj/notifications-engine/pkg/triggers"
)

// Facts are what Headway knows of an app beyond its Application. Triggers and templates read them as "headway".
type Facts struct {
	// URL is that of the app's page.
	URL string `json:"url"`
	// Stuck is set while the app is, Recovered at the moment when that ends, and Rollback while the last operation is an automatic one.
	Stuck     *Stuck     `json:"stuck"`
	Recovered *Recovered `json:"recovered"`
	Rollback  *Rollback  `json:"rollback"`
}

// Cause is a model.Cause as text.
type Cause struct {
	Code string `json:"code"`
	// Cause is the whole chain in one line, and Chain its objects.
	Cause    string   `json:"cause"`
	Chain    []string `json:"chain"`
	Remedies []string `json:"remedies"`
	Evidence []string `json:"evidence"`
}

// Stuck is the answer to "why is it stuck".
type Stuck struct {
	// ID is the same for as long as the cause is.
	ID     string `json:"id"`
	Reason string `json:"reason"`
	Since  string `json:"since"`
	Next   string `json:"next"`
	Cause
	// Text is all of the above, for a person.
	Text string `json:"text"`
}

// Recovered is the end of a time in which the app was stuck.
type Recovered struct {
	ID string `json:"id"`
	// Since is when that began, and Cause the last that was reported.
	Since string `json:"since"`
	Cause string `json:"cause"`
	Text  string `json:"text"`
}

// Rollback is an automatic one that has ended.
type Rollback struct {
	ID       string `json:"id"`
	Revision string `json:"revision"`
	Phase    string `json:"phase"`
	Cause
	Text string `json:"text"`
}

// TestTemplate is the template of "Send a test".
const TestTemplate = "headway-test"

// builtIn are the triggers that need only a subscription. Each reads one field of the Facts, and has a template of its own.
var builtIn = map[string]struct{ field, template, headline string }{
	"on-stuck":       {"stuck", "app-stuck", "is stuck"},
	"on-recovered":   {"recovered", "app-recovered", "has recovered"},
	"on-rolled-back": {"rollback", "app-rolled-back", "has had an automatic rollback"},
}

// IsBuiltIn reports whether a trigger is one that Argo CD lacks.
func IsBuiltIn(trigger string) bool {
	_, ok := builtIn[trigger]
	return ok
}

// builtInSettings returns the triggers and the templates, which give each of these webhook services a body.
func builtInSettings(webhooks []string) (map[string][]triggers.Condition, map[string]services.Notification) {
	template := func(subject, message, fields string) services.Notification {
		n := services.Notification{Message: message, Email: &services.EmailNotification{Subject: subject}, Webhook: services.WebhookNotifications{}}
		for _, name := range webhooks {
			n.Webhook[name] = services.WebhookNotification{Method: "POST", Body: `{{toRawJson (dict "url" .headway.url ` + fields + `)}}`}
		}
		return n
	}
	const test = "This is a test of Headway's notifications."
	conditions := map[string][]triggers.Condition{}
	templates := map[string]services.Notification{TestTemplate: template(test, test+"\n{{.headway.url}}", `"trigger" "test" "text" "`+test+`"`)}
	for name, b := range builtIn {
		facts := ".headway." + b.field
		conditions[name] = []triggers.Condition{{When: facts[1:] + " != nil", OncePer: facts[1:] + ".id", Send: []string{b.template}}}
		text := `(printf "%s ` + b.headline + `.\n%s\n%s" .app.metadata.name (call .headway.quote ` + facts + `.text) .headway.url)`
		templates[b.template] = template("{{.app.metadata.name}} "+b.headline, "{{"+text+"}}",
			`"trigger" "`+name+`" "app" .app.metadata.name "project" .app.spec.project "text" `+text+` "`+b.field+`" `+facts)
	}
	return conditions, templates
}

// quoter returns the function that keeps a text from a cluster or from git from being read as markup or as a mention.
func quoter(s service) func(string) string {
	fenced := func(text string) string { return "```\n" + strings.ReplaceAll(text, "`", "'") + "\n```" }
	switch s.kind {
	case "email":
		if s.html {
			return func(text string) string { return "<pre>" + html.EscapeString(text) + "</pre>" }
		}
	case "slack", "googlechat", "webhook": // Behind a webhook there is often a chat, which reads <…> even in a block of code.
		return func(text string) string { return fenced(strings.ReplaceAll(text, "<", "‹")) }
	case "mattermost", "rocketchat", "teams", "teams-workflows", "telegram", "webex":
		return fenced
	}
	return func(text string) string { return text }
}
