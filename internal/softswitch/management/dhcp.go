package management

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"github.com/vishvananda/netlink"

	"lightpath/internal/daemon"
)

const retryTime = 2 * time.Second

// runDHCP keeps a lease until the context ends.
func (i *Interface) runDHCP(ctx context.Context) {
	for lastError := ""; ctx.Err() == nil; daemon.Sleep(ctx, retryTime) {
		err := i.holdLease(ctx)
		if ctx.Err() == nil && err.Error() != lastError {
			lastError = err.Error()
			i.log.Warn("no DHCP lease", "interface", i.Name, "cause", lastError)
		}
	}
}

// holdLease gets a lease and renews it, and returns why that has ended.
func (i *Interface) holdLease(ctx context.Context) error {
	err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: i.Name}})
	if err != nil {
		return err
	}
	lease, err := i.askServer(func(client *nclient4.Client) (*nclient4.Lease, error) { return client.Request(ctx) })
	for err == nil {
		lifetime := max(lease.ACK.IPAddressLeaseTime(time.Hour), 2*retryTime)
		err = i.adopt(lease, lifetime)
		if err != nil {
			return err
		}
		daemon.Sleep(ctx, min(max(lease.ACK.IPAddressRenewalTime(lifetime), retryTime), lifetime/2))
		lease, err = i.renew(ctx, lease, lifetime)
		if err != nil && ctx.Err() == nil {
			err = errors.Join(err, i.configure(Settings{DHCP: true, Bits: DefaultBits}, forever))
		}
	}
	return err
}

// askServer opens a client for one exchange, since it reads every packet of the interface, and stops if that goes down.
func (i *Interface) askServer(ask func(*nclient4.Client) (*nclient4.Lease, error)) (*nclient4.Lease, error) {
	client, err := nclient4.New(i.Name, nclient4.WithTimeout(retryTime))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return ask(client)
}

// renew tries until the lease is over, or the server takes it back.
func (i *Interface) renew(ctx context.Context, lease *nclient4.Lease, lifetime time.Duration) (*nclient4.Lease, error) {
	ctx, cancel := context.WithDeadline(ctx, lease.CreationTime.Add(lifetime))
	defer cancel()
	for ; ctx.Err() == nil; daemon.Sleep(ctx, retryTime) {
		renewed, err := i.askServer(func(client *nclient4.Client) (*nclient4.Lease, error) {
			return client.Renew(ctx, lease)
		})
		_, revoked := errors.AsType[*nclient4.ErrNak](err)
		if err == nil || revoked {
			return renewed, err
		}
	}
	return nil, errors.New("the lease ran out")
}

func (i *Interface) adopt(lease *nclient4.Lease, lifetime time.Duration) (err error) {
	bits, _ := lease.ACK.SubnetMask().Size()
	leased := Settings{DHCP: true, Bits: cmp.Or(bits, DefaultBits)}
	leased.Address, err = ParseAddress(lease.ACK.YourIPAddr.String())
	if err != nil {
		return err
	}
	routers := lease.ACK.Router()
	if len(routers) > 0 {
		leased.Gateway, _ = ParseAddress(routers[0].String())
	}
	if leased != i.Settings() {
		i.log.Info("DHCP lease", "interface", i.Name, "address", leased.Prefix().String())
	}
	return i.configure(leased, lifetime)
}
