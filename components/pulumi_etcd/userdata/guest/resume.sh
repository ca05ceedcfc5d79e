#cloud-boothook
#!/bin/sh
# cloud-init starts a script once, even if it fails or a power cut stops it halfway.
# So each later boot runs ours again, until it has finished.
cd /var/lib/cloud || exit
rm -f scripts/per-boot/@name@
if [ -e instance/sem/config_scripts_user ] && [ ! -e @library@/installed ]; then
    ln -s "$PWD/instance/scripts/@name@" scripts/per-boot/
fi
