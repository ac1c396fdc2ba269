# A node's files do not change with its image, so each boot makes those that a defect would.
defect=$(bootc standin defect)

# A soft reboot keeps /run, and perhaps mounts.
rm -f /run/driver/loaded
umount --quiet /usr/lib/cni/ptp || true

mkdir -p /run/driver
[ "$defect" = no-driver ] || touch /run/driver/loaded
if [ "$defect" = no-pod-network ]; then
	install /usr/lib/lab/ptp-without-veth /var/lib/ptp-without-veth
	mount --bind /var/lib/ptp-without-veth /usr/lib/cni/ptp
fi
