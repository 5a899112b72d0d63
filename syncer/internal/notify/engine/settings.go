package engine

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	notifications "github.com/argoproj/notifications-engine/pkg/api"
	"github.com/argoproj/notifications-engine/pkg/services"
	"github.com/argoproj/notifications-engine/pkg/templates"
	"github.com/argoproj/notifications-engine/pkg/triggers"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"headway/syncer/model"
)

// settings are a Config as the library has read it. A key that is broken is left out, and the rest work.
type settings struct {
	config *Config
	// defaults has the subscriptions and the default triggers.
	defaults  notifications.Config
	context   map[string]string
	services  map[string]service
	triggers  triggers.Service
	templates templates.Service
	problems  []string
}

type service struct {
	services.NotificationService
	kind string
	html bool
}

func readSettings(config *Config) *settings {
	s := &settings{config: config, services: map[string]service{}}
	s.defaults.ServiceDefaultTriggers = map[string][]string{}
	conditions, bodies := map[string][]triggers.Condition{}, map[string]services.Notification{}
	for _, key := range slices.Sorted(maps.Keys(config.Data)) {
		if err := s.readKey(key, conditions, bodies); err != nil {
			s.problems = append(s.problems, s.scrub(fmt.Sprintf("%s: %v", key, err)))
		}
	}
	if len(config.Data["config.yaml"])+len(config.Secret["notifiers.yaml"]) > 0 {
		s.problems = append(s.problems, "config.yaml and notifiers.yaml are not read: write each service, trigger and template as a key of its own")
	}

	var webhooks []string
	for name, service := range s.services {
		if service.kind == "webhook" {
			webhooks = append(webhooks, name)
		}
	}
	allConditions, allBodies := builtInSettings(webhooks)
	maps.Copy(allConditions, conditions)
	maps.Copy(allBodies, bodies)
	for _, name := range slices.Sorted(maps.Keys(conditions)) {
		for _, condition := range conditions[name] {
			for _, template := range condition.Send {
				if _, ok := allBodies[template]; !ok {
					s.problems = append(s.problems, fmt.Sprintf("trigger.%s: it sends the template %q, which is missing or broken", name, template))
				}
			}
		}
	}
	// Each has compiled by itself.
	s.triggers, _ = triggers.NewService(allConditions)
	s.templates, _ = templates.NewService(allBodies)
	return s
}

func (s *settings) readKey(key string, conditions map[string][]triggers.Condition, bodies map[string]services.Notification) error {
	value := s.config.Data[key]
	if key == "context" {
		return yaml.Unmarshal([]byte(value), &s.context)
	}
	parsed, err := notifications.ParseConfig(&corev1.ConfigMap{Data: map[string]string{key: value}}, &corev1.Secret{Data: s.config.Secret})
	if err != nil {
		return err
	}
	_, badTrigger := triggers.NewService(parsed.Triggers)
	_, badTemplate := templates.NewService(parsed.Templates)
	if err := cmp.Or(badTrigger, badTemplate); err != nil {
		return err
	}
	maps.Copy(conditions, parsed.Triggers)
	maps.Copy(bodies, parsed.Templates)
	maps.Copy(s.defaults.ServiceDefaultTriggers, parsed.ServiceDefaultTriggers)
	s.defaults.Subscriptions = append(s.defaults.Subscriptions, parsed.Subscriptions...)
	s.defaults.DefaultTriggers = append(s.defaults.DefaultTriggers, parsed.DefaultTriggers...)

	for name, open := range parsed.Services {
		opened, err := open()
		if err != nil {
			return err
		}
		var options struct {
			HTML bool `json:"html"`
		}
		_ = yaml.Unmarshal([]byte(value), &options) // The library has read it.
		s.services[name] = service{opened, strings.Split(key, ".")[1], options.HTML}
		// A password may have a "$" in it, so only a whole value counts, and the service stays.
		for _, match := range wholeReference.FindAllStringSubmatch(value, -1) {
			if _, ok := s.config.Secret[match[1]]; !ok {
				return fmt.Errorf("argocd-notifications-secret has no key %s", match[1])
			}
		}
	}
	return nil
}

var wholeReference = regexp.MustCompile(`(?m)^[^#\n]*:\s+["']?\$([\w-]+)["']?\s*$`)

func (s *settings) summary() Summary {
	summary := Summary{Problems: s.problems}
	for _, name := range slices.Sorted(maps.Keys(s.services)) {
		summary.Services = append(summary.Services, model.NotificationService{Name: name, Type: s.services[name].kind})
	}
	return summary
}

var (
	// The error of a webhook quotes the whole request.
	quotedRequest = regexp.MustCompile(`(?s)^request to .* has failed with error code`)
	// The path of a chat's URL is its password.
	address = regexp.MustCompile(`(?i)([a-z]+://)(?:[^\s/"']*@)?([^\s/"'?]+)[^\s"']*`)
)

// scrub makes one line with no secret of an error's text.
func (s *settings) scrub(text string) string {
	text = quotedRequest.ReplaceAllString(text, "it answered")
	for _, value := range slices.SortedFunc(maps.Values(s.config.Secret), func(a, b []byte) int { return len(b) - len(a) }) {
		if secret := strings.TrimSpace(string(value)); len(secret) >= 4 {
			text = strings.NewReplacer(secret, "++++++++", url.QueryEscape(secret), "++++++++").Replace(text)
		}
	}
	text = address.ReplaceAllString(text, "$1$2")
	return model.Shorten(strings.Join(strings.Fields(text), " "), 2*model.LineLength)
}
