package project

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/syncer/pattern"
)

var roleName = regexp.MustCompile(`^[a-zA-Z0-9]([\w-]*[a-zA-Z0-9])?$`)

// Validate refuses a project with an entry that is repeated, or that could not be enforced as it is written.
// Each message begins with Argo CD's words, which scripts match.
func Validate(p *api.AppProject) error {
	spec := &p.Spec
	err := cmp.Or(
		each(spec.SourceRepos, "source repository '%s' already added", itself, func(url string) error { return notNothing("source repository", url) }),
		each(spec.SourceNamespaces, "source namespace '%s' already added", itself, nil),
		each(spec.Destinations, "destination '%s' already added",
			func(d api.Destination) string { return cmp.Or(d.Server, d.Name) + "/" + d.Namespace },
			func(d api.Destination) error {
				return cmp.Or(notNothing("name", d.Name), notNothing("server", d.Server), notNothing("namespace", d.Namespace))
			}),
		each(spec.DestinationServiceAccounts, "destinationServiceAccount '%s' already added",
			func(a api.DestinationServiceAccount) string { return a.Server + "/" + a.Namespace }, validateServiceAccount),
		each(spec.Roles, "role '%s' already exists", func(r api.ProjectRole) string { return r.Name },
			func(r api.ProjectRole) error { return validateRole(p.Name, r) }),
		each(spec.SyncWindows, "sync window %s already exists", describeWindow, validateWindow),
		(&Rules{name: p.Name, spec: spec}).checkPatterns(),
	)
	if err != nil {
		return model.Errorf(model.Invalid, "%w", err)
	}
	return nil
}

// Problems name each rule of a project that cannot be enforced as it is written.
func Problems(p *api.AppProject) (problems []string) {
	if err := (&Rules{name: p.Name, spec: &p.Spec}).checkPatterns(); err != nil {
		problems = append(problems, api.RedactText(err.Error()))
	}
	for _, w := range p.Spec.SyncWindows {
		if _, err := parseWindow(w); err != nil {
			problems = append(problems, "a sync window cannot be read, so the apps that it selects do not sync: "+err.Error())
		}
	}
	for _, role := range p.Spec.Roles {
		for _, line := range role.Policies {
			if problem := policyProblem(p.Name, role.Name, line); problem != "" {
				problems = append(problems, fmt.Sprintf("the policy %q of role %s is not valid: %s", line, role.Name, problem))
			}
		}
	}
	return problems
}

func itself(text string) string { return text }

// each checks every item, and that no two have the same key. check may be nil.
func each[T any](items []T, repeated string, key func(T) string, check func(T) error) error {
	seen := map[string]bool{}
	for _, item := range items {
		if check != nil {
			if err := check(item); err != nil {
				return err
			}
		}
		if seen[key(item)] {
			return fmt.Errorf(repeated, api.RedactText(key(item)))
		}
		seen[key(item)] = true
	}
	return nil
}

func notNothing(field, glob string) error {
	if glob == "!*" {
		return fmt.Errorf("%s has an invalid format, '!*', which would deny everything", field)
	}
	return nil
}

func validateServiceAccount(a api.DestinationServiceAccount) error {
	for _, field := range []api.Info{{Name: "server", Value: a.Server}, {Name: "namespace", Value: a.Namespace}} {
		if strings.Contains(field.Value, "!") || pattern.Check(field.Value) != nil {
			return fmt.Errorf("%s has an invalid format, '%s': it must be a glob with no '!'", field.Name, field.Value)
		}
	}
	if name := a.DefaultServiceAccount; strings.TrimSpace(name) == "" || strings.ContainsAny(name, `!*[]{}\/`) {
		return fmt.Errorf("defaultServiceAccount has an invalid format, '%s': it must be NAME or NAMESPACE:NAME", name)
	}
	return nil
}

func validateRole(project string, role api.ProjectRole) error {
	if !roleName.MatchString(role.Name) {
		return fmt.Errorf("invalid role name '%s': use letters, digits, '-' and '_', with a letter or digit at each end", role.Name)
	}
	return cmp.Or(
		each(role.Policies, "policy '%s' already exists for role '"+role.Name+"'", itself, func(line string) error {
			if problem := policyProblem(project, role.Name, line); problem != "" {
				return fmt.Errorf("invalid policy rule '%s': %s", line, problem)
			}
			return nil
		}),
		each(role.Groups, "group '%s' already exists for role '"+role.Name+"'", itself, func(group string) error {
			if strings.TrimSpace(group) == "" || strings.ContainsAny(group, "\n\r\t") {
				return fmt.Errorf("group %q is empty, or has a line end or a tab in it", group)
			}
			return nil
		}),
	)
}

var (
	roleResources = []string{"applications", "applicationsets", "repositories", "clusters", "logs", "exec"}
	roleAction    = regexp.MustCompile(`^(\*|get|create|update|delete|force-delete|sync|rollback|override|(action|update|delete)/.*)$`)
)

func policyProblem(project, role, line string) string {
	fields := strings.Split(line, ",")
	for i, field := range fields {
		fields[i] = strings.TrimSpace(field)
	}
	switch subject := "proj:" + project + ":" + role; {
	case len(fields) != 6 || fields[0] != "p" || strings.Contains(line, "\n"):
		return "must be of the form: 'p, sub, res, act, obj, eft'"
	case fields[1] != subject:
		return fmt.Sprintf("policy subject must be: '%s', not '%s'", subject, fields[1])
	case fields[2] != "*" && !slices.Contains(roleResources, fields[2]):
		return fmt.Sprintf("project resource must be one of %s, not '%s'", strings.Join(roleResources, ", "), fields[2])
	case !roleAction.MatchString(fields[3]):
		return fmt.Sprintf("invalid action '%s'", fields[3])
	case !strings.HasPrefix(fields[4], project+"/") || pattern.Check(fields[4]) != nil:
		return fmt.Sprintf("object must be of form '%s/*' or '%[1]s/NAME', not '%s'", project, fields[4])
	case fields[5] != "allow" && fields[5] != "deny":
		return "effect must be: 'allow' or 'deny'"
	}
	return ""
}

func describeWindow(w api.SyncWindow) string {
	return fmt.Sprintf("'%s':'%s':'%s' for %v", w.Kind, w.Schedule, w.Duration, [][]string{w.Applications, w.Namespaces, w.Clusters, {w.TimeZone}})
}

func validateWindow(w api.SyncWindow) error {
	if _, err := parseWindow(w); err != nil {
		return fmt.Errorf("cannot parse the sync window: %w", err)
	}
	if len(w.Applications)+len(w.Namespaces)+len(w.Clusters) == 0 {
		return fmt.Errorf("window '%s':'%s':'%s' requires one of application, cluster or namespace", w.Kind, w.Schedule, w.Duration)
	}
	return nil
}
