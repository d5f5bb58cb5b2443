package agent

import (
	"context"
	"reflect"
	"slices"

	"lightpath/internal/agent/host"
	"lightpath/internal/agent/shaper"
	"lightpath/internal/config"
	"lightpath/internal/fabric"
)

// reload runs beside the main loop, since it reads files and waits for the kernel.
func (a *agent) reload(ctx context.Context) {
	if a.config.KeyFile != "" {
		config.ReloadKeys(a.config.KeyFile, &a.keys, a.log)
	}
	if a.config.again == nil {
		return
	}
	next, err := a.config.reloaded()
	a.calls.Post(ctx, func() {
		// An editor or a deployment tool may be half way through writing it.
		if err == nil && next.file.Empty() && (len(a.rules) > 0 || a.hostWatcher.policy.Load().Shape) {
			err = next.file.Errorf("", "the file is empty; to remove all rules, write `rules: []`")
		}
		if err == nil {
			err = a.adopt(next.policy(), next.Rules)
		}
		a.reloadFailure = err
		if err != nil {
			a.log.Error("keeping the old rules", "error", err)
		} else {
			a.log.Info("rules reloaded", "rules", len(next.Rules), "shape", next.Shape)
		}
	})
	if len(next.needRestart) > 0 {
		a.log.Warn("these settings have changed, and need a restart", "keys", next.needRestart)
	}
}

type reloadedConfig struct {
	Config
	needRestart []string
}

// reloaded is the running config with the file's present rules, once they are known to fit the host.
func (c Config) reloaded() (reloadedConfig, error) {
	fresh, err := c.again()
	if err != nil {
		return reloadedConfig{}, err
	}
	next := reloadedConfig{Config: c}
	next.Rules = fresh.Rules
	next.Shape = fresh.Shape
	next.ScavengerFloor = fresh.ScavengerFloor
	next.origin = fresh.origin
	next.file = fresh.file
	for field, value := range reflect.ValueOf(fresh).Fields() {
		if field.IsExported() &&
			!reflect.DeepEqual(value.Interface(), reflect.ValueOf(next.Config).FieldByIndex(field.Index).Interface()) {
			next.needRestart = append(next.needRestart, field.Tag.Get("yaml"))
		}
	}
	found, _, err := host.Survey(c.choices())
	if err != nil {
		return next, err
	}
	return next, next.checkPolicy(found)
}

// adopt puts rules into force. Packets whose class the host watcher has yet to make are normal ones meanwhile.
func (a *agent) adopt(policy shaper.Policy, rules []fabric.Rule) error {
	err := a.datapath.SetRules(policy.Rules, policy.Shape)
	if err != nil {
		return err
	}
	a.rules = rules
	a.core.SetRules(rules)
	a.hostWatcher.policy.Store(&policy)
	a.hostWatcher.changes.Notify()
	return nil
}

func (a *agent) reservesInVain() bool {
	return !a.hostWatcher.policy.Load().Shape && !a.config.Observe &&
		slices.ContainsFunc(a.rules, func(r fabric.Rule) bool { return r.Class == fabric.Reserve })
}
